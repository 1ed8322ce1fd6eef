"""Shapes, slices, padding and indexing, with constant operands, open dimensions and bad input."""

import numpy as np
import pytest
from onnx import TensorProto

import npu

from .harness import Const, Open, build_op, check, check_op, floats, ints, node, run_op

FORMS = {"fixed": np.asarray, "open": Open, "unranked": lambda x: Open(x, ranked=False)}
any_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
ranked_form = pytest.mark.parametrize("form", [np.asarray, Open], ids=["fixed", "open"])
any_operand = pytest.mark.parametrize("operand", [Const, np.asarray], ids=["constant", "input"])


@any_form
@any_operand
def test_slice(rng, form, operand):
    x = floats(rng, 5, 1, 7, 4)
    for _ in range(12):
        count = rng.integers(1, 5)
        axes = rng.permutation(4)[:count] - 4 * rng.integers(0, 2, count)
        steps = rng.choice([1, 1, 2, -1, -3, 2**40], count)
        starts = rng.choice([-1, 0, 1, 3, 9, 2**63 - 1], count)
        ends = rng.choice([-(2**63), -9, -2, 0, 2, 5, 2**62], count)
        check_op("Slice", form(x), *map(operand, [starts, ends, axes, steps]))


@any_form
@pytest.mark.parametrize("shape", [(), (3,), (2, 3, 4)])
def test_transpose_reverses_by_default(rng, form, shape):
    x = floats(rng, *shape)
    check_op("Transpose", form(x), expected=[x.T])


def test_operands_that_were_once_attributes(rng):
    x = floats(rng, 4, 1, 6)
    check_op("Slice", x, starts=[1, -4], ends=[9, -1], axes=[0, 2], opset=9)
    check_op("Slice", x, starts=[1], ends=[3], opset=9)
    check_op("Pad", x, pads=[1, 0, 2, 0, 3, 1], value=1.5, opset=10)
    check_op("Split", x, axis=2, split=[1, 5], outputs=2, opset=11)
    check_op("Squeeze", x, axes=[-2], opset=11)
    check_op("Unsqueeze", x, axes=[4, 0], opset=11)


def test_slice_with_bounds_from_data_keeps_its_other_dimensions(rng):
    model, _ = build_op("Slice", floats(rng, 4, 5, 6), ints(1), ints(3), Const(ints(1)))
    with npu.load(model) as graph:
        assert graph.outputs[0].shape == (4, None, 6)


@ranked_form
@any_operand
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(rng, form, operand, mode):
    for dtype in [np.float32, np.uint8, np.int64]:
        x = rng.integers(0, 99, (4, 5, 37)).astype(dtype)
        pads = rng.integers(0, 4, (3, 2))
        check_op(
            "Pad", form(x), operand(pads.T.ravel()), mode=mode, expected=[np.pad(x, pads, mode)]
        )
    check_op("Pad", form(x), operand(ints(2, 1, 0, 3)), None, operand(ints(-1, 0)), mode=mode)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_pads_wider_than_their_axis(rng, mode):
    x = floats(rng, 1, 3, 5)
    pads = np.array([[2, 0], [7, 3], [1, 2]])
    check_op("Pad", x, Const(pads.T.ravel()), mode=mode, expected=[np.pad(x, pads, mode)])
    with pytest.raises(npu.Error, match=r"Pad.*axis 0 of \[1,3,5\]"):
        run_op("Pad", Open(x), Const(pads.T.ravel()), mode=mode)


@any_operand
def test_negative_pads_crop(rng, operand):
    x = floats(rng, 5, 6)
    check_op("Pad", x, operand(ints(-1, 2, 1, -3)), operand(np.float32(7)))
    check_op("Pad", x, operand(ints(-1, 2, 1, -3)), mode="edge")
    check_op("Pad", x, operand(ints(-6, 0, 3, 0)), expected=[np.zeros((2, 6), np.float32)])


@any_form
@pytest.mark.parametrize(("size", "parts"), [(6, 3), (7, 3), (10, 4), (5, 1)])
def test_split_into_a_number_of_parts(rng, form, size, parts):
    check_op("Split", form(floats(rng, 2, size)), axis=-1, num_outputs=parts, outputs=parts)


@any_form
@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 0, 4)])
def test_flatten_shape_and_size(rng, form, shape):
    x = floats(rng, *shape)
    for axis in range(-3, 4):
        flat = x.reshape(np.prod(shape[:axis], dtype=int), np.prod(shape[axis:], dtype=int))
        check_op("Flatten", form(x), axis=axis, expected=[flat])
    check_op("Shape", form(x), start=-2, end=9)
    check_op("Size", form(x))


@any_form
@any_operand
def test_expand_broadcasts_both_ways(rng, form, operand):
    for shape in [(1,), (2, 1, 1, 5), (1, 1), (0,), ()]:
        x = floats(rng, 3, 4, 1)
        expected = [x * np.ones(shape, np.float32)]
        check_op("Expand", form(x), operand(ints(*shape)), expected=expected)


@any_operand
@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.float32, np.float64])
def test_range(operand, dtype):
    for bounds in [(1, 9, 3), (9, 1, -2), (9, 1, 2), (1, 9, -2), (4, 4, 1)]:
        check_op("Range", *(operand(dtype(bound)) for bound in bounds))


def test_a_causal_mask_follows_the_sequence_length(rng):
    nodes = [
        node("Shape", ["x"], "length", start=1),
        node("Concat", ["length", "length"], "square", axis=0),
        node("ConstantOfShape", ["square"], "zeros"),
        node("Exp", ["zeros"], "ones"),
        node("Trilu", ["ones"], "lower", upper=0),
        node("Cast", ["lower"], "mask", to=TensorProto.BOOL),
        node("Where", ["mask", "x", "low"]),
    ]
    for length in [1, 33]:
        inputs = {"x": floats(rng, 1, length)}
        check(nodes, inputs, {"low": np.float32(-9)}, shapes={"x": [1, None]})


@any_form
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_gather_counts_negative_indices_from_the_end(rng, form, dtype):
    x = floats(rng, 5, 6, 7)
    for axis, shape in [(0, ()), (1, (2, 3)), (-1, (9,)), (1, (0,))]:
        check_op("Gather", form(x), rng.integers(-5, 5, shape).astype(dtype), axis=axis)


@ranked_form
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_elements_along_an_axis(rng, form, axis):
    x = floats(rng, 5, 6, 7)
    indices = rng.integers(-5, 5, (4, 6, 3))
    check_op("GatherElements", form(x), form(indices), axis=axis)
    for reduction in ["add", "mul", "max", "min"]:
        updates = floats(rng, *indices.shape)
        check_op("ScatterElements", form(x), indices, updates, axis=axis, reduction=reduction)


@ranked_form
@pytest.mark.parametrize("batch", [0, 1, 2])
def test_gather_places(rng, form, batch):
    indices = rng.integers(-3, 3, (3, 4, 5, 2))
    check_op("GatherND", form(floats(rng, 3, 4, 5, 6)), form(indices), batch_dims=batch)


@pytest.mark.parametrize("dtype", [np.float64, np.int16, np.uint32, np.uint64])
def test_scatter_adds_any_number_type(rng, dtype):
    x, updates = (rng.integers(0, 99, shape).astype(dtype) for shape in [(4, 70), (9, 70)])
    indices = rng.integers(-4, 4, 9)
    expected = x.copy()
    np.add.at(expected, indices, updates)
    check_op("ScatterND", x, indices[:, None], updates, reduction="add", expected=[expected])


@pytest.mark.parametrize("index", [3, -4, 2**32, -(2**63)])
@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND", "ScatterElements"])
def test_an_index_outside_its_axis_is_an_error(rng, op, index):
    updates = [floats(rng, 1)] if op.startswith("Scatter") else []
    with pytest.raises(npu.InvalidInputError, match=f"index {index} is outside an axis of size 3"):
        run_op(op, floats(rng, 3), ints(index), *updates)


@ranked_form
@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_unique(rng, form, is_sorted, axis):
    for dtype in [np.float32, np.int8, np.int64]:
        x = rng.integers(-1, 1, (30, 2) if axis == 0 else (2, 30)).astype(dtype)
        check_op("Unique", form(x), axis=axis, sorted=is_sorted, outputs=4)


@ranked_form
def test_outputs_that_data_sizes_may_be_empty(rng, form):
    x = floats(rng, 3, 4)
    for threshold in [0, 99]:
        check_op("NonZero", form(x > threshold))
        check_op("Compress", form(x), x[0] > threshold, axis=1)
    none = ints()
    check_op("Unique", form(none), outputs=4, expected=[none] * 4)


def test_one_hot_wraps_negative_indices_from_opset_11():
    operands = ints(-1, 0, 3, -4), Const(np.int64(3)), Const(np.float32([0, 1]))
    rows = np.eye(4, 3, dtype=np.float32)
    check_op("OneHot", *operands, opset=11, expected=[rows[[2, 0, 3, 3]]])
    check_op("OneHot", *operands, opset=9, expected=[rows[[3, 0, 3, 3]]])


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "complaint"),
    [
        ("Slice", [ints(0), ints(1), ints(0), ints(0)], {}, "include 0"),
        ("Slice", [ints(0, 0), ints(1, 1), ints(1, -1)], {}, "name one axis twice"),
        ("Slice", [ints(0, 0), ints(1)], {}, "vectors of one length"),
        ("Slice", [ints(0), ints(1), ints(2)], {}, "axis 2"),
        ("Pad", [ints(0, 0)], {}, "must have the shape"),
        ("Pad", [ints(-4, 0, 0, 0)], {}, "crops 4 cells"),
        ("Pad", [ints(-(2**63), 0, 0, 0)], {}, "negative"),
        ("Pad", [ints(0, 0, 0, 0)], {"mode": "mirror"}, "its mode"),
        ("Expand", [ints(2, 4)], {}, "do not broadcast"),
        ("Reshape", [ints(5, -1)], {}, "do not fit"),
        ("Flatten", [], {"axis": 3}, "axis 3"),
        ("Split", [], {"num_outputs": 2}, "num_outputs is 2"),
        ("GatherElements", [np.zeros((1, 5), np.int64)], {}, "reach outside axis 1"),
        ("GatherND", [np.zeros((3, 2), np.int64)], {"batch_dims": 1}, "do not name places"),
        ("GatherND", [np.zeros((2, 1), np.int64)], {"batch_dims": 1}, "differ in their first"),
    ],
)
def test_a_malformed_node_is_named(rng, op, operands, attributes, complaint):
    with pytest.raises(npu.InvalidModelError, match=f"{op}.*{complaint}"):
        run_op(op, floats(rng, 3, 4), *map(Const, operands), **attributes)


@pytest.mark.parametrize("given", [Const, np.asarray])
def test_a_backward_slice_from_before_the_start_takes_the_first_cell(rng, given):
    check_op("Slice", floats(rng, 5), *(given(ints(n)) for n in (-99, -99, 0, -1)))
