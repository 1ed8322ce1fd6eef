"""Timeouts, cancelling, futures and threads."""

import asyncio
import concurrent.futures
import contextlib
import threading
import time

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
    same,
)

import npu


@contextlib.contextmanager
def running(job):
    """Gives the future of another thread's endless run, once that thread has claimed the job."""

    def run():
        while True:
            with contextlib.suppress(npu.InvalidArgumentError):
                return job.run([FOREVER], timeout=PATIENCE)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        future = pool.submit(run)
        with pytest.raises(npu.InvalidArgumentError, match="in use by another thread"):
            while not future.done():
                time.sleep(0.001)
                job.reset()
        yield future
        while not future.done():
            job.cancel()
            time.sleep(0.001)


@pytest.mark.parametrize("timeout", [0, -1])
def test_a_timeout_of_zero_has_passed(block, timeout):
    with pytest.raises(TimeoutError, match=r"^timeout: "):
        block.run([BLOCK_INPUT], timeout=timeout)
    assert isinstance(block.submit([BLOCK_INPUT], timeout).exception(PATIENCE), npu.TimeoutError)
    same(block.run([BLOCK_INPUT], timeout=float("inf"))[0], BLOCK_OUTPUT)


def test_a_timeout_stops_a_run(endless):
    job = endless.job()
    for run in (endless.run, job.run):
        with pytest.raises(npu.TimeoutError):
            run([FOREVER], timeout=0.01)
        same(run([AT_ONCE])[0], AT_ONCE)


def test_a_timeout_stops_one_huge_operator():
    graph = npu.load(DATA / "slow.tflite", threads=2)
    with pytest.raises(npu.TimeoutError):
        graph.run([np.ones((1, 2048, 2048, 1), np.float32)], timeout=0.01)
    same(graph.run([np.ones((1, 2, 2, 1), np.float32)])[0], np.full((1, 2, 2, 1), 4, np.float32))


def test_a_running_job_refuses_a_second_thread_but_can_be_cancelled(endless):
    job = endless.job()
    with running(job) as future, pytest.raises(npu.InvalidArgumentError, match="in use"):
        job.run([AT_ONCE])
    assert isinstance(future.exception(), npu.CancelledError)
    same(job.run([AT_ONCE])[0], AT_ONCE)


def test_closing_everything_during_a_run():
    context = npu.Context(threads=2)
    graph = npu.load(DATA / "endless.tflite", context=context)
    job = graph.job()
    job.bind_input(0, FOREVER.copy())
    with concurrent.futures.ThreadPoolExecutor() as pool:
        futures = [
            pool.submit(job.run, timeout=0.2),
            pool.submit(graph.run, [FOREVER], timeout=0.2),
            graph.submit([FOREVER], timeout=0.2),
        ]
        time.sleep(0.05)
        for handle in (job, graph, context):
            handle.close()
    for future in futures:
        error = future.exception(PATIENCE)
        assert isinstance(error, npu.TimeoutError) or "is closed" in str(error)


def test_submit_copies_its_inputs(block):
    frame = BLOCK_INPUT.copy()
    future = block.submit([frame])
    frame[...] = 0
    assert isinstance(future, concurrent.futures.Future)
    same(future.result(PATIENCE)[0], BLOCK_OUTPUT)
    assert not future.cancel()


def test_a_full_queue_refuses_and_cancelling_frees_it():
    graph = npu.load(DATA / "endless.tflite", context=npu.Context(threads=1, queue=2))
    futures = []
    with pytest.raises(npu.LimitError, match=r"^limit: "):
        for _ in range(100):
            futures.append(graph.submit([FOREVER]))
            time.sleep(0.005)
    assert len(futures) >= 2
    assert all(future.cancel() and future.cancelled() for future in futures)
    assert not concurrent.futures.wait(futures, PATIENCE).not_done
    same(graph.submit([AT_ONCE]).result(PATIENCE)[0], AT_ONCE)


def test_a_done_callback_may_submit_again_and_even_exit(monkeypatch):
    graph = npu.load(DATA / "endless.tflite", threads=1)
    reported, again = [], concurrent.futures.Future()
    monkeypatch.setattr("sys.excepthook", lambda kind, *_: reported.append(kind))

    def resubmit(_):
        again.set_result(graph.submit([AT_ONCE]))
        raise SystemExit

    blocker = graph.submit([FOREVER])
    graph.submit([AT_ONCE]).add_done_callback(resubmit)
    blocker.cancel()
    same(again.result(PATIENCE).result(PATIENCE)[0], AT_ONCE)
    assert reported == [SystemExit]


def test_run_async(block):
    async def main():
        return await asyncio.gather(*(block.run_async([BLOCK_INPUT]) for _ in range(50)))

    for [output] in asyncio.run(main()):
        same(output, BLOCK_OUTPUT)


def test_cancelling_a_task_stops_its_run():
    graph = npu.load(DATA / "endless.tflite", threads=1)

    async def main():
        with pytest.raises(npu.TimeoutError):
            await graph.run_async([FOREVER], timeout=0.01)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(graph.run_async([FOREVER]), 0.02)
        return await graph.run_async([AT_ONCE], timeout=PATIENCE)

    same(asyncio.run(main())[0], AT_ONCE)


def test_sixteen_threads_get_their_own_answers_while_others_are_stopped():
    graph = npu.load(BLOCK, threads=2)
    oracle = npu.load(BLOCK, context=npu.Context(isa="reference", threads=1))
    frames = np.random.default_rng(0).integers(0, 256, (16, *BLOCK_INPUT.shape), np.uint8)
    answers = [oracle.run([frame])[0] for frame in frames]
    assert len({answer.tobytes() for answer in answers}) == 16
    done = threading.Event()

    def ask(frame, answer):
        job = graph.job()
        for _ in range(50):
            same(graph.run([frame])[0], answer)
            same(job.run([frame])[0], answer)
            same(graph.submit([frame]).result(PATIENCE)[0], answer)

    def disturb(seed):
        rng, stopped = np.random.default_rng(seed), 0
        while not done.wait(0.0005) or not stopped:
            try:
                same(graph.run([BLOCK_INPUT], timeout=rng.uniform(0, 2e-5))[0], BLOCK_OUTPUT)
            except npu.TimeoutError:
                stopped += 1
            future = graph.submit([BLOCK_INPUT])
            if not future.cancel():
                same(future.result(PATIENCE)[0], BLOCK_OUTPUT)

    with concurrent.futures.ThreadPoolExecutor(20) as pool:
        disturbers = [pool.submit(disturb, seed) for seed in range(4)]
        try:
            list(pool.map(ask, frames, answers))
        finally:
            done.set()
    for disturber in disturbers:
        disturber.result()


def test_waiting_runs_hold_no_arena():
    side = 2048
    image = np.ones((1, side, side, 1), np.float32)
    with npu.load(DATA / "slow.tflite", threads=1, shapes={"x": image.shape}) as graph:
        arena = graph.memory().pooled
        futures = [graph.submit([image]) for _ in range(8)]
        memory = graph.memory()
        for future in futures:
            future.cancel()
    # Each has its copy of the input. One arena is in use, and one passes from submit to submit.
    assert arena >= image.nbytes
    assert memory.arenas + memory.pooled <= 8 * image.nbytes + 2 * arena
