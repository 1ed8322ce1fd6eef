"""Objects that a caller might pass by mistake."""

import array
import contextlib
import ctypes
import decimal
import fractions
import io
import itertools
import math
import mmap
from pathlib import Path

import numpy as np
from helpers import DATA

import npu


class Stranger:
    """Fits nowhere."""


class NotAPath:
    def __fspath__(self):
        return 7


class NotAnArray:
    def __array__(self, *arguments, **keywords):
        return "text"


class NotACapsule:
    def __dlpack__(self, **keywords):
        return "text"


def closed(handle):
    handle.close()
    return handle


def plain_objects():
    """Its paths are relative, so a call that takes one writes only to the current folder."""
    circle, loop, deep = [], {}, []
    circle.append(circle)
    loop["loop"] = loop
    for _ in range(2000):
        deep = [deep]
    with contextlib.closing(mmap.mmap(-1, 16)) as unmapped, memoryview(bytes(16)) as released:
        pass
    return {
        "a stranger": Stranger(),
        "None": None,
        "True": True,
        "0": 0,
        "-1": -1,
        "2**31": 2**31,
        "2**64": 2**64,
        "10**5000": 10**5000,
        "1.5": 1.5,
        "nan": math.nan,
        "-inf": -math.inf,
        "1e300": 1e300,
        "1j": 1j,
        "a Decimal": decimal.Decimal("sNaN"),
        "a Fraction": fractions.Fraction(1, 3),
        "an empty string": "",
        "a string": "text",
        "a string with a null": "a\0b",
        "a string with an escape": "\x1b[2J\n",
        "a string with a stray byte": "caf\udce9",
        "a string with a surrogate": "\ud800",
        "a path": Path("absent/file"),
        "empty bytes": b"",
        "bytes": b"\xff\0\x01",
        "a bytearray": bytearray(5),
        "a view with gaps": memoryview(bytes(32))[::2],
        "a released view": released,
        "a closed mmap": unmapped,
        "an array.array": array.array("u", "text"),
        "a pointer": ctypes.pointer(ctypes.c_int()),
        "an empty list": [],
        "a ragged list": [[1], [1, 2]],
        "a list within itself": circle,
        "a deep list": deep,
        "an empty dict": {},
        "a dict by number": {1: 2},
        "a dict within itself": loop,
        "a set": {1, 2},
        "a huge range": range(2**70),
        "an endless iterator": itertools.repeat(1),
        "an array of no rank": np.array(-3),
        "an empty array": np.zeros((0, 2), np.float32),
        "an array": np.ones((2, 2), np.float32),
        "an array of objects": np.full((2, 2), None),
        "an array of strings": np.array(["a", "b"]),
        "an array of records": np.zeros(2, [("a", "f4"), ("b", "O")]),
        "an array of rank 32": np.zeros((1,) * 32, np.float32),
        "a read-only array with no strides": np.broadcast_to(np.float32(1), (2, 2)),
        "a length of time": np.timedelta64(1, "s"),
        "a dtype": np.dtype(object),
        "a class": np.number,
        "a function": len,
        "a text file": io.StringIO("text"),
        "a closed file": closed(io.BytesIO()),
        "a false path": NotAPath(),
        "a false array": NotAnArray(),
        "a false capsule": NotACapsule(),
    }


def handles():
    """Each kind, open and closed."""
    found = {}
    for state, finish in (("an open", lambda handle: handle), ("a closed", closed)):
        graph = npu.load(DATA / "add.tflite")
        for handle in (graph.job(), graph, npu.Context(), npu.Builder()):
            found[f"{state} {type(handle).__name__}"] = finish(handle)
    return found


def public_objects():
    others = [npu.Descriptor(), npu.Builder().input("f32", [2]), npu.Typespec.token()]
    others += [npu.nir.Graph(), npu.nir.LIF()]
    return plain_objects() | handles() | {repr(each): each for each in others}


def native_objects():
    no_data = np.empty(0, np.uint8)
    return plain_objects() | {
        **{name: handle._native for name, handle in handles().items()},
        "a tensor with no data": npu._native.encode(no_data, "f32", [2, 2]),
        "a tensor of negative size": npu._native.encode(no_data, "f32", [-2, 2]),
        "a tensor with no type": npu._native.encode(no_data, None, [1] * 100),
        "a descriptor with no type": npu.Descriptor(),
    }
