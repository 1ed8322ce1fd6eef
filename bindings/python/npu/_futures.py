"""Submitted runs, and the thread that hands their results to futures."""

import array
import atexit
import concurrent.futures
import itertools
import os
import selectors
import sys
import threading

from . import _native
from ._types import Array, unpack
from .errors import CancelledError

_TICKETS_AT_ONCE = 1024
_EXIT_WAIT_SECONDS = 5.0


class RunFuture(concurrent.futures.Future[list[Array]]):
    """Counts as pending until the run ends, so that even a running one can be cancelled."""

    def __init__(self, job: _native.Job) -> None:
        super().__init__()
        self._job = job
        self._outcome: list[Array] | Exception | None = None

    def cancel(self) -> bool:
        self._job.cancel()
        return super().cancel()

    def settle(self) -> None:
        try:
            self._outcome = [unpack(output) for output in self._job.finish()]
        except Exception as error:
            self._outcome = error
        self._publish()

    def disown(self) -> None:
        """In a forked child: drops the parent's callbacks, and a lock that it may have held."""
        super().__init__()
        self._publish()

    def _publish(self) -> None:
        self._job.close()
        if self._outcome is None or isinstance(self._outcome, CancelledError):
            super().cancel()
        if not self.set_running_or_notify_cancel():
            return
        if isinstance(self._outcome, Exception):
            self.set_exception(self._outcome)
        elif self._outcome is not None:
            self.set_result(self._outcome)


class _Courier:
    """Library threads write each finished run's ticket to a pipe, and this thread reads it."""

    def __init__(self) -> None:
        self.pending: dict[int, RunFuture] = {}
        self._tickets = itertools.count()
        self._starting = threading.Lock()
        self._pipe: tuple[int, int] | None = None

    def submit(self, job: _native.Job, timeout: float | None) -> RunFuture:
        _, writer = self._pipe or self._start()
        ticket = next(self._tickets)
        future = self.pending[ticket] = RunFuture(job)
        try:
            job.submit(timeout, writer, ticket)
        except BaseException:
            self.pending.pop(ticket, None)
            raise
        return future

    def abandon(self) -> None:
        for end in self._pipe or ():
            os.close(end)
        for future in self.pending.values():
            future.disown()

    def _start(self) -> tuple[int, int]:
        with self._starting:
            if self._pipe is None:
                pipe = os.pipe()
                threading.Thread(
                    target=self._deliver, args=pipe[:1], name="npu", daemon=True
                ).start()
                self._pipe = pipe
            return self._pipe

    def _deliver(self, reader: int) -> None:
        # Under gevent this is a greenlet, and a bare read would block the only thread.
        selector = selectors.PollSelector()
        selector.register(reader, selectors.EVENT_READ)
        while True:
            selector.select()
            # Each read gives up the GIL, so one ticket at a time would fall behind busy threads.
            for ticket in array.array("Q", os.read(reader, 8 * _TICKETS_AT_ONCE)):
                self._settle(ticket)

    def _settle(self, ticket: int) -> None:
        try:
            if future := self.pending.get(ticket):
                future.settle()
        except BaseException as error:  # Even sys.exit in a callback must not strand other runs.
            sys.excepthook(type(error), error, error.__traceback__)
        self.pending.pop(ticket, None)


_courier = _Courier()


def submit(job: _native.Job, timeout: float | None) -> RunFuture:
    return _courier.submit(job, timeout)


def _start_afresh() -> None:
    global _courier
    inherited, _courier = _courier, _Courier()
    inherited.abandon()
    _native.set_main_thread(threading.get_ident())


@atexit.register
def _cancel_pending() -> None:
    futures = list(_courier.pending.values())
    for future in futures:
        future.cancel()
    concurrent.futures.wait(futures, _EXIT_WAIT_SECONDS)


_native.set_main_thread(threading.main_thread().ident or 0)
os.register_at_fork(after_in_child=_start_afresh)
