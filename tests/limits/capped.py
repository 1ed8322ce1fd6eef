"""Runs a test's body in a child process that a missing limit cannot make dangerous."""

import functools
import os
import resource
import signal
import sys
import traceback
from pathlib import Path

import pytest

import npu

MIB = 1 << 20
# Only a test that is already failing comes near these.
CPU_SECONDS = 30
SECONDS = 300


def _address_space():
    return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()


def capped(test=None, *, spare_bytes=768 * MIB):
    """The child may map `spare_bytes` more than its parent has, or with None any amount."""
    if test is None:
        return functools.partial(capped, spare_bytes=spare_bytes)

    @functools.wraps(test)
    def in_child(**arguments):
        if (child := os.fork()) == 0:
            status = 1
            try:
                if spare_bytes is not None:
                    resource.setrlimit(resource.RLIMIT_AS, (_address_space() + spare_bytes,) * 2)
                resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                signal.alarm(SECONDS)
                test(**arguments)
                status = 0
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stderr.flush()
                os._exit(status)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0

    return pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")(in_child)


def past_limit(words):
    return pytest.raises(npu.LimitError, match=words)


def past_memory_limit(limit):
    return past_limit(rf'\d+ more bytes are needed with \d+ in use.*"memory_limit" allows {limit}$')
