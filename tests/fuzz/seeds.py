"""A pytest plugin that keeps the small models that tests load, as seeds for the fuzzers.

    pytest -p tests.fuzz.seeds --seeds build/fuzz/seeds tests/onnx

Each goes in the folder of its target: tflite, onnx, nir or labels.
"""

import functools
import hashlib
import struct
from pathlib import Path

import npu
from npu.nir._graph import file_tree

LARGEST_SEED = 32 << 10
GROUP, ARRAY, STRINGS = 1, 2, 3
# The types that a document holds, by their numbers in npu.h.
TYPES = {"pred": 1, "s8": 4, "s16": 5, "s32": 6, "s64": 7, "u8": 10, "u16": 11, "u32": 12}
TYPES |= {"u64": 13, "f16": 16, "f32": 18, "f64": 19, "c64": 20, "c128": 21}


def counted(items):
    return struct.pack("N", len(items)) + b"".join(items)


def sized(data):
    return struct.pack("N", len(data)) + data


def encode_entry(name, entry):
    """As encode() in core/formats/nir/document.cc does, so that no HDF5 is needed to read it."""
    kind, type_number, shape, strings, data, members = GROUP, 0, (), [], b"", {}
    if isinstance(entry, dict):
        members = entry
    elif entry[0] is None:
        kind, (_, shape, strings) = STRINGS, entry
    else:
        kind, type_number, shape = ARRAY, TYPES.get(entry[0], 0), entry[1]
        data = entry[2].tobytes()
    return (
        sized(name)
        + struct.pack("ii", kind, type_number)
        + counted([struct.pack("q", extent) for extent in shape])
        + counted([sized(text) for text in strings])
        + sized(data)
        + counted([encode_entry(*member) for member in members.items()])
    )


def model_seed(model):
    """The target, if there is one for it, and the bytes."""
    if isinstance(model, npu.nir.Graph):
        return "nir", b"\x89npu-nir" + encode_entry(b"", file_tree(model))
    if not isinstance(model, bytes):
        return None, None
    if model[4:8] == b"TFL3":
        return "tflite", model
    if model.lstrip(b"\0").startswith(b"PK"):
        return "labels", model
    return "onnx" if model.startswith(b"\x08") else None, model


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, required=True, help="the folder to keep models in")


def keeping(function, to_seed, folder):
    """`function`, which keeps its first argument if it accepts it. Mutants supply the damage."""

    @functools.wraps(function)
    def call_and_keep(*arguments, **options):
        result = function(*arguments, **options)
        target, content = to_seed(arguments[0] if arguments else None)
        if target and isinstance(content, bytes) and len(content) <= LARGEST_SEED:
            (folder / target).mkdir(parents=True, exist_ok=True)
            (folder / target / hashlib.sha1(content).hexdigest()).write_bytes(content)
        return result

    return call_and_keep


def pytest_configure(config):
    folder = config.getoption("--seeds")
    npu.load = keeping(npu.load, model_seed, folder)
    for name in "labels", "metadata":
        reader = keeping(getattr(npu.vision, name), lambda file: ("labels", file), folder)
        setattr(npu.vision, name, reader)
