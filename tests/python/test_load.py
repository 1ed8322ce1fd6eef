"""Loading, contexts, descriptors, and what is refused."""

import errno
import importlib.metadata
import os

import numpy as np
import pytest
from helpers import BLOCK, BLOCK_INPUT, BLOCK_OUTPUT, DATA, SHARED, floats, same

import npu

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


@pytest.mark.parametrize(
    "model",
    [BLOCK, str(BLOCK), *(form(BLOCK.read_bytes()) for form in (bytes, bytearray, memoryview))],
    ids=lambda model: type(model).__name__,
)
def test_loads_from_a_path_or_from_memory(model):
    same(npu.load(model).run([BLOCK_INPUT])[0], BLOCK_OUTPUT)


def test_a_path_need_not_be_utf8(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.tflite")
    with pytest.raises(FileNotFoundError, match="caf"):
        npu.load(path)
    path.write_bytes(BLOCK.read_bytes())
    same(npu.load(path).run([BLOCK_INPUT])[0], BLOCK_OUTPUT)


def test_descriptors(block):
    [tensor] = block.inputs
    assert (tensor.name, tensor.type, tensor.dtype) == ("input", "u8", np.uint8)
    assert (tensor.shape, tensor.size) == ((1, 9, 7, 8), 504)
    assert (tensor.scale, tensor.zero_point, tensor.axis) == (np.float32(0.05), 121, None)
    assert tensor.id != block.outputs[0].id
    assert (block.device, block.signature, block.signatures) == ("cpu", None, [])


def test_a_float_tensor_has_scale_one(add):
    assert (add.inputs[0].scale, add.inputs[0].zero_point) == (1, 0)


def test_reprs(block):
    graph = "<npu.Graph ('input': u8[1,9,7,8]) -> ('output': u8[1,9,7,8]) on cpu>"
    assert repr(block) == graph
    assert repr(block.job()) == f"<npu.Job of {graph}>"
    assert repr(block.inputs[0]) == "<npu.Descriptor 'input' u8[1,9,7,8] scale=0.05 zero_point=121>"
    context = npu.Context(threads=3, isa="portable", queue=7)
    assert repr(context) == "<npu.Context threads=3 isa='portable' queue=7>"


def test_the_package_and_the_library_have_one_version():
    assert npu.__version__ == importlib.metadata.version("npu-runtime")


def test_a_context_follows_the_environment(monkeypatch):
    monkeypatch.setenv("NPU_THREADS", "5")
    monkeypatch.setenv("NPU_ISA", "reference")
    context = npu.Context()
    assert (context.threads, context.isa) == (5, "reference")
    monkeypatch.delenv("NPU_ISA")
    assert npu.Context().isa == npu.isas()[-1]


def test_signatures():
    graph = npu.load(DATA / "signatures.tflite", signature="combine")
    assert (graph.signature, graph.signatures) == ("combine", ["affine", "combine"])
    a, b = floats([4, 5, 6]), floats([1, 2, 4])
    for inputs in ({"b": b, "a": a}, {"combine_b:0": b, "a": a}):
        results = dict(
            zip((tensor.name for tensor in graph.outputs), graph.run(inputs), strict=True)
        )
        same(results["difference"], a - b)
        same(results["product"], a * b)
    with pytest.raises(npu.InvalidInputError, match="given twice"):
        graph.run({"a": a, "combine_a:0": a})


def test_open_dimensions_follow_the_input():
    graph = npu.load(DATA / "signatures.tflite")
    assert (graph.inputs[0].shape, graph.inputs[0].size) == ((None, 3), 0)
    for batch in (8, 1, 0, 3):
        [y] = graph.run([np.tile(floats(1, 2, 3), (batch, 1))])
        same(y, np.tile(floats(14.5, 1.5), (batch, 1)))


def test_shapes_fixes_open_dimensions():
    graph = npu.load(DATA / "signatures.tflite", shapes={"x": (2, 3)})
    assert (graph.inputs[0].shape, graph.outputs[0].shape) == ((2, 3), (2, 2))
    with pytest.raises(npu.InvalidInputError, match=r"f32\[2,3\]"):
        graph.run([np.zeros((3, 3), np.float32)])


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"^io: .*absent\.tflite") as caught:
        npu.load(tmp_path / "absent.tflite")
    assert isinstance(caught.value, npu.IOError)
    assert caught.value.errno == errno.ENOENT


def test_a_folder_is_not_reported_as_missing(tmp_path):
    with pytest.raises(npu.IOError, match=r"^io: ") as caught:
        npu.load(tmp_path)
    assert not isinstance(caught.value, FileNotFoundError)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        pytest.param(b"", "empty", id="empty"),
        pytest.param(BLOCK.read_bytes()[:1500], "truncated", id="truncated"),
        pytest.param(b"\x89PNG\r\n\x1a\n" + bytes(100), "not a", id="foreign"),
        pytest.param(LFS_POINTER, "Git LFS", id="lfs"),
    ],
)
def test_a_bad_file_leaves_the_context_usable(tmp_path, contents, cause):
    context = npu.Context()
    path = tmp_path / "model.tflite"
    path.write_bytes(contents)
    for model in (path, contents):
        with pytest.raises(npu.InvalidModelError, match=f"^invalid model: .*{cause}"):
            npu.load(model, context=context)
    same(npu.load(BLOCK, context=context).run([BLOCK_INPUT])[0], BLOCK_OUTPUT)


def test_every_unsupported_operator_is_named():
    with pytest.raises(npu.UnsupportedError, match=r"^unsupported: ") as caught:
        npu.load(DATA / "unsupported.tflite")
    for name in ("FlexErf", "MysteryOp", "STABLEHLO_CBRT"):
        assert name in str(caught.value)


@pytest.mark.shared
def test_a_model_for_the_edge_tpu():
    with pytest.raises(npu.UnsupportedError, match="Edge TPU"):
        npu.load(SHARED / "refused" / "edgetpu_compiled.tflite")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threads": -1}, "threads"),
        ({"threads": 1.5}, "threads"),
        ({"threads": 1, "context": npu.Context()}, "not both"),
        ({"context": 2}, "npu.Context"),
        ({"outputs": ["nowhere"]}, "nowhere"),
        ({"outputs": []}, "no tensor"),
        ({"outputs": ["output\0more"]}, "null character"),
        ({"shapes": {"nowhere": (1,)}}, "nowhere"),
        ({"signature": "nowhere"}, "nowhere"),
        ({"state": {"nowhere": "output"}}, "nowhere"),
        ({"colour": "red"}, "colour"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(npu.InvalidArgumentError, match=f"^invalid argument: .*{cause}"):
        npu.load(BLOCK, **options)


@pytest.mark.parametrize("model", [None, 3, [BLOCK], f"{BLOCK}\0.bak"])
def test_what_is_no_model(model):
    with pytest.raises(npu.InvalidArgumentError):
        npu.load(model)


def test_an_isa_that_the_cpu_lacks():
    with pytest.raises(npu.UnsupportedError):
        npu.Context(isa="avx2" if "neon" in npu.isas() else "neon")


def test_an_unknown_device():
    with pytest.raises(npu.Error, match="abacus"):
        npu.load(BLOCK, device="abacus")


def test_memory_limit():
    with pytest.raises(npu.LimitError, match=r'"memory_limit" allows 100$'):
        npu.load(BLOCK, memory_limit=100)
    b = npu.Builder()
    graph = b.build(b.relu(b.input("f32", [None])), memory_limit=1 << 20)
    with pytest.raises(npu.LimitError, match="memory_limit"):
        graph.run([np.zeros(1 << 20, np.float32)])
    assert graph.run([[-1, 1]])[0].tolist() == [0, 1]
