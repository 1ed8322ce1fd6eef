"""Every operator that takes a place from data, with places far outside and just outside."""

import contextlib

import numpy as np
import pytest

import npu
from tests.onnx.harness import build, node
from tests.oracle.writer import Model, Out

TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)
ROW = TABLE[:1]
IMAGE = TABLE.reshape(1, 1, 4, 3)


def outside(dtype):
    """For an axis of 4. A 64-bit index may look small in its low half."""
    limits = np.iinfo(dtype)
    wide = [1 << 32, -(1 << 32), (1 << 62) + 1] if limits.bits == 64 else []
    return [5, -6, limits.max, limits.min, *wide]


def onnx(op, *inputs, **attributes):
    """The input that is a shape stands for the indices."""
    names = [f"input{number}" if each is not None else "" for number, each in enumerate(inputs)]
    [(name, shape)] = [pair for pair in zip(names, inputs, strict=True) if type(pair[1]) is tuple]
    constants = {n: x for n, x in zip(names, inputs, strict=True) if isinstance(x, np.ndarray)}
    dtype = attributes.pop("dtype", np.int64)
    indices = {name: np.zeros(shape, dtype)}
    model = build([node(op, names, **attributes)], indices, constants, opset=24)
    return pytest.param(model, shape, dtype, id=f"{op}-{np.dtype(dtype)}")


def tflite(op, *inputs, dtype=np.int32, **options):
    model = Model()
    [shape] = [each for each in inputs if type(each) is tuple]
    tensors = [model.input(np.zeros(x, dtype)) if x is shape else model.constant(x) for x in inputs]
    model.outputs = [model.op(op, tensors, Out(np.float32), **options)]
    return pytest.param(model.serialize(), shape, dtype, id=f"{op}-{np.dtype(dtype)}")


REFUSING = [
    onnx("Gather", TABLE, (1,)),
    onnx("Gather", TABLE, (1,), dtype=np.int32),
    onnx("GatherElements", TABLE, (1, 3)),
    onnx("GatherND", TABLE, (1, 1)),
    onnx("ScatterElements", TABLE, (1, 3), ROW),
    onnx("ScatterND", TABLE, (1, 1), ROW),
    onnx("ReverseSequence", TABLE, (3,)),
    onnx("RoiAlign", IMAGE.repeat(4, 0), np.float32([[0, 0, 1, 1]]), (1,)),
    onnx("MaxUnpool", np.ones((1, 1, 1, 1), np.float32), (1, 1, 1, 1), kernel_shape=[2, 2]),
    onnx("RotaryEmbedding", np.ones((1, 1, 1, 6), np.float32), TABLE, TABLE, (1, 1)),
    onnx("NegativeLogLikelihoodLoss", TABLE.T.copy(), (3,)),
    onnx(
        "RNN",
        TABLE.reshape(4, 1, 3),
        ROW[None],
        np.ones((1, 1, 1), np.float32),
        None,
        (1,),
        dtype=np.int32,
        hidden_size=1,
    ),
    tflite("GATHER", TABLE, (1,)),
    tflite("GATHER", TABLE, (1,), dtype=np.int16),
    tflite("GATHER", TABLE, (1,), dtype=np.int64),
    tflite("GATHER_ND", TABLE, (1, 1)),
    tflite("EMBEDDING_LOOKUP", (1,), TABLE),
    tflite("SCATTER_ND", (1, 1), ROW, [4, 3]),
    tflite("SPARSE_TO_DENSE", (1,), [4], [1.0], 0.0),
    tflite("REVERSE_SEQUENCE", TABLE, (3,), seq_dim=0, batch_dim=1),
    tflite("SLICE", TABLE, (2,), [1, 1]),
]

# By their definitions, these clamp a place or ignore it.
FORGIVING = [
    onnx("OneHot", (1,), np.array(4), np.float32([0, 1])),
    onnx("Slice", TABLE, (1,), np.array([4])),
    onnx("Trilu", TABLE, ()),
    tflite("ONE_HOT", (1,), 4, 1.0, 0.0, axis=-1),
    tflite("DYNAMIC_UPDATE_SLICE", TABLE, ROW, (2,)),
    tflite("STRIDED_SLICE", TABLE, (2,), [4, 3], [1, 1]),
]


@pytest.fixture(params=["reference", None], scope="module")
def context(request):
    return npu.Context(isa=request.param, threads=1)


@pytest.mark.parametrize(("model", "shape", "dtype"), REFUSING)
def test_a_place_outside_is_an_error(context, model, shape, dtype):
    graph = npu.load(model, context=context)
    [before] = graph.run([np.ones(shape, dtype)])
    for index in outside(dtype):
        with pytest.raises(npu.InvalidInputError):
            graph.run([np.full(shape, index, dtype)])
    np.testing.assert_array_equal(graph.run([np.ones(shape, dtype)])[0], before)


@pytest.mark.parametrize(("model", "shape", "dtype"), FORGIVING)
def test_a_place_outside_reads_nothing_outside(context, model, shape, dtype):
    graph = npu.load(model, context=context)
    for index in outside(dtype):
        [result] = graph.run([np.full(shape, index, dtype)])
        assert np.isin(result, TABLE).all()


@pytest.mark.parametrize("op", ["SEGMENT_SUM", "UNSORTED_SEGMENT_SUM"])
def test_segments(context, op):
    model = Model()
    inputs = [model.constant(TABLE), model.input(np.zeros(4, np.int32))]
    model.outputs = [model.op(op, inputs + [model.constant(4)] * op.startswith("UNSORTED"))]
    graph = npu.load(model.serialize(), context=context)
    with pytest.raises((npu.InvalidInputError, npu.LimitError)):
        graph.run([np.int32([2**31 - 1, 0, 0, 0])])
    with contextlib.suppress(npu.InvalidInputError):
        assert graph.run([np.int32([-(2**31), 0, 0, 0])])[0].sum() == TABLE[1:].sum()


FAR = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 2**31, -(2**31), 1e10])


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_grid_of_places_that_are_no_numbers(context, mode, padding):
    grid = np.stack(np.meshgrid(FAR, FAR), -1)[None]
    sample = node("GridSample", ["image", "grid"], mode=mode, padding_mode=padding)
    model = build([sample], {"grid": grid}, {"image": np.ones_like(IMAGE)})
    [result] = npu.load(model, context=context).run([grid])
    assert (np.isclose(result, 0) | np.isclose(result, 1)).all()


def test_regions_that_are_no_numbers(context):
    boxes = np.stack([FAR, np.roll(FAR, 1), np.roll(FAR, 2), np.roll(FAR, 3)], -1)
    constants = {"image": np.ones_like(IMAGE), "samples": np.zeros(len(boxes), np.int64)}
    align = node("RoiAlign", ["image", "boxes", "samples"], sampling_ratio=2)
    [result] = npu.load(build([align], {"boxes": boxes}, constants), context=context).run([boxes])
    assert ((result >= 0) & (result <= 1)).all()
