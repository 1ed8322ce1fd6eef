"""Graphs in a worker process: on the CPU, and on the stand-in for libnoe, which misbehaves."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    AT_ONCE,
    BLOCK,
    BLOCK_INPUT,
    BLOCK_OUTPUT,
    DATA,
    FOREVER,
    PATIENCE,
    eventually,
    floats,
    run_script,
    same,
)
from stand_in import CIX

import npu

ZEROS = [bytes(12)]
ANSWER = np.full(12, -88, np.int8)
# No test waits this out.
LONG_MS = 1000 * PATIENCE


def status_of(pid):
    """The fields of /proc/PID/stat after the name, or None if there is no such process."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None


def parent_of(pid):
    status = status_of(pid)
    return status and int(status[1])


def has_ended(pid):
    return (status_of(pid) or "Z")[0] == "Z"


def stall(noe, graph, fault):
    """Submits a run, and returns once the library has it."""
    before = noe.count("job_infer_sync")
    noe.set(fault)
    future = graph.submit(ZEROS)
    eventually(lambda: noe.count("job_infer_sync") > before)
    return future


def test_the_cpu_engine_looks_the_same_from_outside(block):
    graph = npu.load(BLOCK, isolated=True)
    assert (graph.device, graph.isolated, block.isolated) == ("cpu", True, False)
    assert block.worker_pid is None and graph.worker_pid != os.getpid()
    assert (graph.inputs, graph.outputs) == (block.inputs, block.outputs)
    assert str(graph.plan()) == str(block.plan())
    assert graph.placement() == block.placement()
    assert [(row.index, row.op, row.name, row.device) for row in graph.placement()][2:] == [
        (2, "CONV_2D", "project", "cpu"),
        (3, "ADD", "output", "cpu"),
    ]
    assert graph.memory().weights == block.memory().weights
    same(graph.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)
    assert all(step.seconds > 0 for step in graph.profile([BLOCK_INPUT]))


def test_shapes_that_grow_and_shrink():
    graph = npu.load(DATA / "signatures.tflite", signature="combine", isolated=True)
    assert graph.signatures == ["affine", "combine"]
    rng = np.random.default_rng(1)
    for rows in [1, 5000, 2, 0, 70_000, 3]:
        a, b = rng.random((2, rows, 3), np.float32)
        difference, product = graph.run([a, b])
        same(difference, a - b)
        same(product, a * b)
    with pytest.raises(npu.InvalidInputError):
        graph.run([np.zeros((2, 3), np.float32), np.zeros((3, 3), np.float32)])


def test_a_built_graph():
    builder = npu.Builder()
    x = builder.input("f32", [None, 2], name="x")
    y = builder.transpose(builder.add(x, floats(10, 20)), permutation=[1, 0])
    graph = builder.build([y, x], isolated=True)
    assert graph.isolated
    outputs = graph.run({"x": floats([1, 2], [3, 4])})
    same(outputs[0], floats([11, 13], [22, 24]))
    same(outputs[1], floats([1, 2], [3, 4]))


def test_errors_of_a_load_keep_their_kind():
    with pytest.raises(FileNotFoundError):
        npu.load(DATA / "absent.tflite", isolated=True)
    with pytest.raises(npu.UnsupportedError, match=r'^unsupported: "[^"]*": [^/]*MysteryOp'):
        npu.load(DATA / "unsupported.tflite", isolated=True)


def test_threads_each_get_their_own_answer():
    graph = npu.load(DATA / "add.tflite", isolated=True)

    def add(number):
        x = np.full(4, number, np.float32)
        same(graph.run([x, x])[0], 2 * x)

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(add, range(1000)))


def test_no_wrong_answer_amid_kills_and_deadlines():
    graph = npu.load(DATA / "signatures.tflite", signature="combine", isolated=True, grace_ms=5)

    def attempt(seed):
        rng = np.random.default_rng(seed)
        a, b = rng.random((2, rng.integers(1, 3000), 3), np.float32)
        if seed % 50 == 0 and (worker := graph.worker_pid):
            with suppress(ProcessLookupError):
                os.kill(worker, rng.choice([signal.SIGKILL, signal.SIGTERM]))
        try:
            _, product = graph.run([a, b], timeout=rng.random() / 1000 if seed % 3 == 0 else None)
        except (npu.TimeoutError, npu.DeviceError):
            return False
        same(product, a * b)
        return True

    with ThreadPoolExecutor(4) as executor:
        assert sum(executor.map(attempt, range(600))) >= 300


def test_running_out_of_descriptors_is_an_error_that_passes():
    run_script("""
        import contextlib, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        outcomes = set()
        for spare in range(10):
            graph = npu.load(BLOCK, isolated=True)
            hoard = []
            with contextlib.suppress(OSError):
                while True:
                    hoard.append(os.dup(1))
            for _ in range(spare):
                os.close(hoard.pop())
            for make in [lambda: graph, lambda: npu.load(BLOCK, isolated=True)]:
                try:
                    same(make().run([BLOCK_INPUT])[0], BLOCK_OUTPUT)
                    outcomes.add("ran")
                except npu.Error as error:
                    assert "many open files" in str(error), error
                    outcomes.add("refused")
            for descriptor in hoard:
                os.close(descriptor)
            # A restart that began while there were none may fail once more.
            with contextlib.suppress(npu.DeviceError):
                graph.run([BLOCK_INPUT])
            same(graph.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)
        assert outcomes == {"ran", "refused"}
    """)


def test_a_killed_worker_comes_back_with_the_model_and_the_state(tmp_path):
    path = Path(shutil.copy(DATA / "accumulator.tflite", tmp_path))
    graph = npu.load(path, isolated=True)
    path.unlink()
    job, ones = graph.job(), np.ones(4, np.float32)
    for total in [1, 2, 3]:
        same(job.run([ones])[0], total * ones)
        worker = graph.worker_pid
        os.kill(worker, signal.SIGKILL)
        eventually(lambda: graph.worker_pid is None)
        with pytest.raises(npu.DeviceError, match="npu-worker was killed by SIGKILL"):
            job.run([ones])
        assert status_of(worker) is None


def test_the_worker_ends_with_its_outer_half():
    graph = npu.load(BLOCK, isolated=True)
    worker = graph.worker_pid
    os.kill(parent_of(worker), signal.SIGKILL)
    eventually(lambda: has_ended(worker))
    with pytest.raises(npu.DeviceError, match="npu-worker ended"):
        graph.run([BLOCK_INPUT])
    same(graph.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)


def test_the_cpu_engine_stops_without_being_killed():
    graph = npu.load(DATA / "endless.tflite", isolated=True, grace_ms=LONG_MS)
    worker = graph.worker_pid
    with pytest.raises(npu.TimeoutError, match="within 50 ms"):
        graph.run([FOREVER], timeout=0.05)
    same(graph.run([AT_ONCE])[0], AT_ONCE)
    future = graph.submit([FOREVER])
    eventually(lambda: status_of(worker)[0] == "R")
    future.cancel()
    same(graph.run([AT_ONCE])[0], AT_ONCE)
    assert graph.worker_pid == worker


def test_a_stopped_worker_is_a_hang():
    graph = npu.load(BLOCK, isolated=True, grace_ms=0)
    worker = graph.worker_pid
    os.kill(worker, signal.SIGSTOP)
    eventually(lambda: status_of(worker)[0] == "T")
    while graph.worker_pid == worker:
        with suppress(npu.TimeoutError):
            graph.run([BLOCK_INPUT], timeout=0.02)
    same(graph.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)
    assert status_of(worker) is None


def test_a_call_that_ends_within_the_grace_period_keeps_its_worker(noe):
    graph = npu.load(CIX, grace_ms=LONG_MS)
    worker = graph.worker_pid
    stall(noe, graph, "hold").cancel()
    # The call is still under way, and a caller in line behind it leaves on time too.
    with pytest.raises(npu.TimeoutError):
        graph.run(ZEROS, timeout=0.02)
    noe.clear("hold")
    same(graph.run([np.full(12, 4, np.int8)])[0], np.full(12, -84, np.int8))
    assert (graph.worker_pid, noe.count("create_job")) == (worker, 1)


def test_a_hang_is_ended_without_another_run(noe):
    graph = npu.load(CIX, grace_ms=50)
    worker = graph.worker_pid
    stall(noe, graph, "hang").cancel()
    eventually(lambda: status_of(worker) is None and noe.count("load_graph") == 2)
    same(graph.run(ZEROS)[0], ANSWER)


def test_queued_runs_survive_a_crash(noe):
    graph = npu.load(CIX, threads=2)
    doomed = stall(noe, graph, "hang")
    queued = [graph.submit(ZEROS) for _ in range(6)]
    os.kill(graph.worker_pid, signal.SIGTERM)
    with pytest.raises(npu.DeviceError, match="SIGTERM"):
        doomed.result(PATIENCE)
    for future in queued:
        same(future.result(PATIENCE)[0], ANSWER)


def test_a_stalled_device_holds_up_no_other_graph(noe):
    context = npu.Context(threads=1)
    stalled = stall(noe, npu.load(CIX, context=context), "hang")
    other = npu.load(BLOCK, context=context).submit([BLOCK_INPUT])
    same(other.result(PATIENCE)[0], BLOCK_OUTPUT)
    stalled.cancel()


def crash(noe, graph):
    noe.set("crash", signal.SIGKILL)
    with pytest.raises(npu.DeviceError, match="SIGKILL"):
        graph.run(ZEROS)


def test_reloading_goes_on_when_a_waiting_run_times_out(noe):
    graph = npu.load(CIX)
    noe.set("hold_load")
    crash(noe, graph)
    eventually(lambda: noe.count("load_graph") == 2)
    for _ in range(3):
        with pytest.raises(npu.TimeoutError):
            graph.run(ZEROS, timeout=0.02)
    noe.clear("hold_load")
    same(graph.run(ZEROS)[0], ANSWER)
    assert noe.count("load_graph") == 2


def test_loading_has_a_limit(noe):
    noe.set("hold_load")
    with pytest.raises(npu.TimeoutError, match=r"within 100 ms.*load_timeout_ms"):
        npu.load(CIX, load_timeout_ms=100)


def test_a_failed_restart_is_tried_again_and_never_falls_back(noe):
    graph = npu.load(CIX, fallback=CIX.with_suffix(".onnx"))
    noe.set("init_status", 3)
    crash(noe, graph)
    with pytest.raises(npu.DeviceError, match=r"could not be restarted.*OPEN_DEV_FAIL"):
        graph.run(ZEROS)
    assert graph.worker_pid is None
    noe.clear("init_status")
    same(graph.run(ZEROS)[0], ANSWER.reshape(1, 12))


def test_vendor_output_goes_to_stderr(noe):
    script = "from stand_in import CIX; npu.load(CIX).close()"
    assert run_script(script, stderr="[UMD INF] the stand-in greets stdout\n") == ""


def test_nothing_is_left_behind(noe):
    def holdings():
        processes = filter(str.isdigit, os.listdir("/proc"))
        children = {pid for pid in processes if parent_of(pid) == os.getpid()}
        regions = Path("/proc/self/maps").read_text().count("memfd:npu")
        return children, len(os.listdir("/proc/self/fd")), regions

    npu.load(BLOCK).submit([BLOCK_INPUT]).result()
    gc.collect()
    before = holdings()
    for fault in ["none", "hang", "reload", "load"]:
        graph = npu.load(CIX, grace_ms=LONG_MS)
        graph.run(ZEROS)
        worker = graph.worker_pid
        if fault == "hang":
            stall(noe, graph, "hang").cancel()
        elif fault != "none":
            noe.set("hold_load")
            crash(noe, graph)
        if fault == "load":
            with pytest.raises(npu.TimeoutError):
                npu.load(CIX, load_timeout_ms=50)
        graph.close()
        eventually(lambda: holdings() == before)
        assert status_of(worker) is None
        (noe.folder / "hold_load").unlink(missing_ok=True)


def test_a_worker_holds_none_of_the_hosts_descriptors():
    reader, writer = os.pipe()
    os.set_inheritable(writer, True)
    with npu.load(BLOCK, isolated=True), open(reader, "rb", buffering=0) as pipe:
        os.close(writer)
        os.set_blocking(reader, False)
        assert pipe.read() == b""


def test_a_hung_worker_ends_with_its_host_though_a_fork_lives_on(noe):
    script = f"""if True:
        import os, sys, npu
        graph = npu.load({str(CIX)!r})
        if os.fork() == 0:
            os._exit(len(sys.stdin.read()))
        print(graph.worker_pid, flush=True)
        graph.run([bytes(12)])
    """
    noe.set("hang")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as host:
        worker = int(host.stdout.readline())
        outer = parent_of(worker)
        eventually(lambda: noe.count("job_infer_sync") == 1)
        host.kill()
        eventually(lambda: status_of(worker) is None and has_ended(outer))


def test_a_fork_starts_its_own_worker():
    run_script("""
        graph = npu.load(BLOCK, isolated=True)
        unused = npu.load(BLOCK, isolated=True)
        workers = graph.worker_pid, unused.worker_pid
        if (child := os.fork()) == 0:
            same(graph.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)
            assert graph.worker_pid not in (None, *workers)
            graph.close()
            unused.close()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        for each in graph, unused:
            same(each.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)
        assert (graph.worker_pid, unused.worker_pid) == workers
    """)


def test_hosts_with_unusual_signals_and_streams():
    run_script("""
        import signal
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGINT, lambda *_: None)
        os.setsid()
        os.close(0)
        loaded = []
        thread = threading.Thread(target=lambda: loaded.append(npu.load(BLOCK, isolated=True)))
        thread.start()
        thread.join()
        [graph] = loaded
        os.killpg(0, signal.SIGINT)
        same(graph.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)
        os.kill(graph.worker_pid, signal.SIGTERM)
        eventually(lambda: graph.worker_pid is None)
        try:
            sys.exit(graph.run([BLOCK_INPUT]))
        except npu.DeviceError as error:
            assert "SIGTERM" in str(error)
        same(graph.run([BLOCK_INPUT])[0], BLOCK_OUTPUT)
    """)


def test_a_package_without_its_worker(tmp_path):
    package = Path(npu._native.__file__).parent
    shutil.copytree(package, tmp_path / "npu", ignore=shutil.ignore_patterns("npu-worker"))
    script = f"import npu; npu.load({str(BLOCK)!r}, isolated=True)"
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert f'io: cannot start "{tmp_path}/npu/npu-worker"' in result.stderr.decode()


@pytest.mark.parametrize("last", ["close", "del", "job"])
def test_other_threads_run_while_a_worker_closes(noe, last):
    graph = npu.load(CIX, grace_ms=LONG_MS)
    holder = graph.job() if last == "job" else graph
    os.kill(graph.worker_pid, signal.SIGSTOP)
    # Unless this thread gets the GIL, the worker is killed with its device open.
    waker = threading.Timer(0.1, os.kill, (graph.worker_pid, signal.SIGCONT))
    waker.start()
    del graph
    if last == "close":
        holder.close()
    del holder
    waker.join()
    assert noe.calls()[-1] == "deinit_context"


def test_a_daemon_thread_may_be_closing_a_worker_at_exit():
    output = run_script("""
        import signal
        class SlowExit:
            def __del__(self, sleep=time.sleep, write=os.write):
                sleep(0.6)
                write(1, b"outlived it")
        left_open = npu.load(BLOCK, isolated=True)
        graph = npu.load(BLOCK, isolated=True, grace_ms=300)
        os.kill(graph.worker_pid, signal.SIGSTOP)
        threading.Thread(target=graph.close, daemon=True).start()
        eventually(lambda: graph.closed)
        slow = SlowExit()
    """)
    assert output == "outlived it"
