"""Fork, signals and interpreter exit."""

import subprocess
import sys

from helpers import (
    DATA,
    PATIENCE,
    run_script,
)


def test_a_load_leaves_the_file_to_the_library():
    printed = run_script("""
        opened = []
        sys.addaudithook(lambda event, arguments: event == "open" and opened.append(arguments))
        npu.load(BLOCK)
        print(opened)
    """)
    assert printed == "[]"


def test_forked_children_of_a_busy_parent():
    printed = run_script("""
        import asyncio, concurrent.futures, signal

        graph = npu.load(BLOCK, threads=2)
        done = threading.Event()

        def work():
            same(graph.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)
            same(graph.submit([BLOCK_INPUT]).result()[0], BLOCK_OUTPUT)

        def keep_busy():
            while not done.is_set():
                work()

        thread = threading.Thread(target=keep_busy)
        thread.start()
        codes = []
        for _ in range(20):
            finished = graph.submit([BLOCK_INPUT])
            finished.result()
            inherited = [graph.submit([BLOCK_INPUT]) for _ in range(20)]
            child = os.fork()
            if child == 0:
                signal.alarm(10)
                same(finished.result()[0], BLOCK_OUTPUT)
                concurrent.futures.wait(inherited)
                work()
                same(asyncio.run(graph.run_async([BLOCK_INPUT]))[0], BLOCK_OUTPUT)
                graph.close()
                os._exit(0)
            codes.append(os.waitpid(child, 0)[1])
            for future in inherited:
                same(future.result()[0], BLOCK_OUTPUT)
        done.set()
        thread.join()
        print(set(codes))
    """)
    assert printed == "{0}"


def test_futures_settle_under_gevent():
    script = f"""if True:
        from gevent import monkey
        monkey.patch_all()
        import npu
        graph = npu.load({str(DATA / "endless.tflite")!r})
        print([graph.submit([[-1]]).result()[0].item() for _ in range(3)])
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=PATIENCE)
    assert (result.stdout, result.stderr) == (b"[-1.0, -1.0, -1.0]\n", b"")


def test_ctrl_c_interrupts_a_run():
    printed = run_script("""
        import signal

        signal.signal(signal.SIGINT, signal.default_int_handler)
        graph = npu.load(DATA / "endless.tflite", threads=2)
        for run in (graph.run, graph.job().run, lambda x: graph.submit(x).result()):
            try:
                threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
                run([FOREVER])
            except KeyboardInterrupt:
                print(graph.run([AT_ONCE])[0], end="")
    """)
    assert printed == "[-1.]" * 3


def test_ctrl_c_interrupts_a_hung_load_and_ends_its_worker(noe):
    noe.set("hold_load")
    printed = run_script("""
        import psutil, signal
        from stand_in import CIX

        signal.signal(signal.SIGINT, signal.default_int_handler)
        calls = Path(os.environ["NOE_STAND_IN_FOLDER"], "calls")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # The stand-in logs.

        def interrupt(loads):
            eventually(lambda: calls.read_text().count("load_graph") == loads)
            os.kill(os.getpid(), signal.SIGINT)

        for loads, model in enumerate([CIX, CIX.read_bytes()], 1):
            try:
                threading.Thread(target=interrupt, args=[loads]).start()
                npu.load(model, device="noe", load_timeout_ms=2000 * PATIENCE)
            except KeyboardInterrupt:
                print(psutil.Process().children(recursive=True))
        calls.with_name("hold_load").unlink()
        print(npu.load(CIX).device)
    """)
    assert printed.split() == ["[]", "[]", "noe"]


def test_a_signal_handler_that_returns_leaves_the_run_going():
    printed = run_script("""
        import signal

        graph = npu.load(DATA / "endless.tflite")
        signal.signal(signal.SIGALRM, lambda *_: print(graph.run([AT_ONCE])[0]))
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        try:
            graph.run([FOREVER], timeout=0.3)
        except npu.TimeoutError:
            print("timed out")
    """)
    assert printed == "[-1.]\ntimed out"


def test_exit_with_endless_runs_in_flight():
    printed = run_script("""
        graph = npu.load(DATA / "endless.tflite", threads=2)
        for _ in range(3):
            graph.submit([FOREVER]).add_done_callback(lambda future: print(future.cancelled()))
        threading.Thread(target=graph.run, args=([FOREVER],), daemon=True).start()
        time.sleep(0.02)
    """)
    assert printed.split() == ["True"] * 3


def test_exit_while_daemon_threads_keep_calling():
    printed = run_script("""
        import contextlib

        graph = npu.load(BLOCK, threads=2)

        def repeat(call):
            while True:
                with contextlib.suppress(npu.Error):
                    call([BLOCK_INPUT])

        for call in (graph.run, graph.job().run, graph.submit, lambda x: npu.load(BLOCK)):
            threading.Thread(target=repeat, args=(call,), daemon=True).start()
        time.sleep(0.05)
        print("leaving")
    """)
    assert printed == "leaving"
