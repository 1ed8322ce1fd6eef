"""Operators that reshape, slice, join and pad."""

import numpy as np
import pytest

import npu

from .generate import EDGE_SIZES, between, pick, quant, shape, values
from .harness import check, check_file
from .writer import Model, Out, Quant

TYPES = [np.float32, np.int8, np.uint8, np.int16, np.int32, np.int64]
PROBLEMS = 12
each_type = pytest.mark.parametrize("dtype", TYPES)


def start(rng, dtype, sizes):
    """A model with one input, which is quantized if a converter would quantize it."""
    model = Model()
    narrow = np.dtype(dtype).itemsize <= 2
    return model, model.input(values(rng, dtype, sizes), quant(rng, dtype) if narrow else None)


def indices(rng, model, numbers, dtype=np.int32):
    """As a constant, or as an input that is only known at run time."""
    array = np.asarray(numbers, dtype)
    return model.input(array) if rng.random() < 0.3 and array.size else model.constant(array)


def like(x, count):
    return [Out(x.dtype, x.quant)] * count


def check_numpy(model, outputs, expected):
    """For what TensorFlow's kernels refuse, such as high ranks and empty tensors."""
    model.outputs = outputs
    check_file(model.serialize(), [model.samples], [expected], tolerance=0)


@each_type
def test_transpose(rng, dtype):
    for _ in range(PROBLEMS):
        sizes = [pick(rng, EDGE_SIZES), pick(rng, EDGE_SIZES), *shape(rng, between(rng, 0, 4), 4)]
        model, x = start(rng, dtype, rng.permutation(sizes))
        order = indices(rng, model, rng.permutation(len(sizes)))
        check(model, [model.op("TRANSPOSE", [x, order])], tolerance=0)


@each_type
def test_pad_with_a_value(rng, dtype):
    for _ in range(PROBLEMS):
        rank = between(rng, 1, 5)
        model, x = start(rng, dtype, shape(rng, rank))
        amounts = indices(
            rng, model, rng.integers(0, 4, [rank, 2]), pick(rng, [np.int32, np.int64])
        )
        fill = pick(rng, [model.input, model.constant])(values(rng, dtype, []), x.quant)
        check(model, [model.op("PADV2", [x, amounts, fill])], tolerance=0)


@each_type
def test_dilate(rng, dtype):
    for _ in range(PROBLEMS // 2):
        rank = between(rng, 1, 4)
        model, x = start(rng, dtype, shape(rng, rank))
        steps = indices(rng, model, shape(rng, rank, 3), np.int32)
        fill = model.input(values(rng, dtype, []), x.quant)
        check(model, [model.op("DILATE", [x, steps, fill])], tolerance=0)


@each_type
@pytest.mark.parametrize("mode", ["REFLECT", "SYMMETRIC"])
def test_mirror_pad(rng, dtype, mode):
    for _ in range(PROBLEMS // 2):
        sizes = shape(rng, between(rng, 1, 4))
        model, x = start(rng, dtype, sizes)
        amounts = [rng.integers(0, size + (mode == "SYMMETRIC"), 2) for size in sizes]
        y = model.op("MIRROR_PAD", [x, indices(rng, model, amounts)], mode=mode)
        check(model, [y], tolerance=0)


@each_type
def test_slice(rng, dtype):
    for _ in range(PROBLEMS):
        sizes = shape(rng, between(rng, 1, 5), 8)
        model, x = start(rng, dtype, sizes)
        begin = [between(rng, 0, size - 1) for size in sizes]
        size = [pick(rng, [-1, between(rng, 1, n - b)]) for n, b in zip(sizes, begin, strict=True)]
        y = model.op("SLICE", [x, indices(rng, model, begin), indices(rng, model, size)])
        check(model, [y], tolerance=0)


def random_subscript(rng, sizes):
    """A NumPy subscript with ranges, indices, new axes and perhaps an ellipsis."""

    def entry(size):
        if rng.random() < 0.25:
            return between(rng, -size, size - 1)
        begin, end = (pick(rng, [None, between(rng, -size - 2, size + 2)]) for _ in range(2))
        return slice(begin, end, pick(rng, [1, 1, 2, 3, -1, -2]))

    entries = [entry(size) for size in sizes]
    first, last = sorted(between(rng, 0, len(sizes)) for _ in range(2))
    entries = pick(rng, [entries, entries[: last + 1], [*entries[:first], ..., *entries[last:]]])
    if rng.random() < 0.3:
        entries.insert(between(rng, 0, len(entries)), None)
    return entries


def strided_slice(rng, model, x, subscript):
    ranges = [
        entry if isinstance(entry, slice) else slice(entry if isinstance(entry, int) else 0, 0, 1)
        for entry in subscript
    ]

    def mask(flags):
        return sum(flag << bit for bit, flag in enumerate(flags))

    bounds = zip(*((r.start or 0, r.stop or 0, r.step or 1) for r in ranges), strict=True)
    return model.op(
        "STRIDED_SLICE",
        [x, *(indices(rng, model, numbers) for numbers in bounds)],
        begin_mask=mask(r.start is None for r in ranges),
        end_mask=mask(r.stop is None for r in ranges),
        ellipsis_mask=mask(entry is ... for entry in subscript),
        new_axis_mask=mask(entry is None for entry in subscript),
        shrink_axis_mask=mask(isinstance(entry, int) for entry in subscript),
    )


@each_type
def test_strided_slice_is_a_numpy_subscript(rng, dtype):
    for _ in range(4 * PROBLEMS):
        sizes = shape(rng, between(rng, 1, 6), 5)
        model, x = start(rng, dtype, sizes)
        subscript = random_subscript(rng, sizes)
        y = strided_slice(rng, model, x, subscript)
        check_numpy(model, [y], [np.asarray(model.samples[0][tuple(subscript)])])


@pytest.mark.parametrize(
    "subscript",
    [
        np.s_[1:, ::-2, -1],
        np.s_[..., 1],
        np.s_[None, 0, ..., 4:0:-1],
        np.s_[-9:9, None, 3:1],
        np.s_[2, ..., None],
    ],
    ids=str,
)
def test_strided_slice(rng, subscript):
    model, x = start(rng, np.float32, [3, 5, 6])
    check(model, [strided_slice(rng, model, x, subscript)], tolerance=0)


def test_strided_slice_whose_end_is_an_offset(rng):
    model, x = start(rng, np.int32, [7, 9])
    bounds = [model.constant(numbers) for numbers in ([2, -5], [3, 4], [1, 2])]
    [y] = check(model, [model.op("STRIDED_SLICE", [x, *bounds], offset=True)])
    assert y.shape == (3, 2)


@each_type
def test_split(rng, dtype):
    for _ in range(PROBLEMS // 2):
        sizes, parts = shape(rng, between(rng, 1, 4)), between(rng, 1, 4)
        axis = between(rng, -len(sizes), len(sizes) - 1)
        lengths = rng.multinomial(sizes[axis] * parts, [1 / parts] * parts)
        lengths[between(rng, 0, parts - 1)] = -1
        sizes[axis] *= parts
        model, x = start(rng, dtype, sizes)
        inputs = [x, indices(rng, model, lengths), indices(rng, model, axis)]
        outputs = model.op("SPLIT_V", inputs, like(x, parts), num_splits=parts)
        if dtype != np.int64:
            outputs += model.op("SPLIT", [inputs[2], x], like(x, parts), num_splits=parts)
        check(model, outputs, tolerance=0)


@pytest.mark.parametrize("dtype", TYPES[:-1])
def test_unpack_and_pack(rng, dtype):
    for _ in range(PROBLEMS // 2):
        sizes = shape(rng, between(rng, 1, 4))
        axis, new_axis = (between(rng, -len(sizes), len(sizes) - 1) for _ in range(2))
        model, x = start(rng, dtype, sizes)
        parts = model.op("UNPACK", [x], like(x, sizes[axis]), num=sizes[axis], axis=axis)
        y = model.op("PACK", parts[::-1], values_count=len(parts), axis=new_axis)
        check(model, [y, parts[0]], tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int32, np.int64, bool])
def test_tile_broadcast_and_fill(rng, dtype):
    for _ in range(PROBLEMS // 2):
        sizes = shape(rng, between(rng, 1, 4), 3)
        model, x = start(rng, dtype, sizes)
        wider = shape(rng, between(rng, 0, 2)) + [n if n > 1 else between(rng, 1, 9) for n in sizes]
        outputs = [
            model.op("TILE", [x, indices(rng, model, shape(rng, len(sizes), 4))]),
            model.op("BROADCAST_TO", [x, indices(rng, model, wider)], version=2),
        ]
        fill = model.input(values(rng, dtype, []), x.quant)
        outputs += model.op("FILL", [indices(rng, model, wider), fill], like(x, 1))
        check(model, outputs, tolerance=0)


@each_type
def test_reverse(rng, dtype):
    for _ in range(PROBLEMS // 2):
        rank = between(rng, 1, 5)
        model, x = start(rng, dtype, shape(rng, rank))
        first = between(rng, 0, rank - 1)
        axes = indices(rng, model, range(first, between(rng, first + 1, rank)))
        check(model, [model.op("REVERSE_V2", [x, axes])], tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8, np.int32, np.int64])
def test_space_and_depth(rng, dtype):
    for _ in range(PROBLEMS // 2):
        block, (batch, rows, columns) = between(rng, 1, 4), shape(rng, 3, 20)
        channels = pick(rng, [1, 1, 2, 3, 16])
        model, x = start(rng, dtype, [1 + batch % 2, rows * block, columns * block, channels])
        deep = model.op("SPACE_TO_DEPTH", [x], block_size=block)
        check(model, [deep, model.op("DEPTH_TO_SPACE", [deep], block_size=block)], tolerance=0)


@each_type
def test_space_and_batch(rng, dtype):
    for _ in range(PROBLEMS // 2):
        block = shape(rng, between(rng, 1, 2), 3)
        space = shape(rng, len(block), 9)
        before = rng.integers(0, 3, len(block))
        margins = np.stack([before, -(before + space) % block], 1)
        model, x = start(rng, dtype, [between(rng, 1, 3), *space, between(rng, 1, 5)])
        sizes = [indices(rng, model, block), indices(rng, model, margins)]
        spread = model.op("SPACE_TO_BATCH_ND", [x, *sizes])
        check(model, [spread, model.op("BATCH_TO_SPACE_ND", [spread, *sizes])], tolerance=0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_shape_arithmetic_follows_an_open_axis(rng, dtype):
    model = Model()
    x = model.input(values(rng, np.float32, [2, 1, 3]), open_axes=[0])
    sizes = model.op("SHAPE", [x], Out(dtype), out_type=dtype)
    other = model.constant(np.array([4, 1, 5, 1], dtype))
    outputs = [
        sizes,
        model.op("RANK", [x], Out(np.int32)),
        model.op("BROADCAST_ARGS", [sizes, other]),
        model.op("ZEROS_LIKE", [x]),
        model.op("EXPAND_DIMS", [x, model.constant(np.array(-2, dtype))]),
    ]
    check(model, outputs, runs=[[values(rng, np.float32, [n, 1, 3])] for n in [2, 7, 2]])


@pytest.mark.parametrize(
    "bounds", [(0, 5, 1), (3, 3, 2), (9, -4, -3), (0.1, 7.0, 0.3), (1.0, -1.0, -0.25)], ids=str
)
def test_range(bounds):
    model = Model()
    dtype = np.int32 if isinstance(bounds[0], int) else np.float32
    check(model, [model.op("RANGE", [model.input(dtype(bound)) for bound in bounds])], tolerance=0)


@pytest.mark.parametrize(
    ("source", "target"), [(np.float32, np.int32), (np.int64, np.uint8), (np.int16, np.uint32)]
)
def test_bitcast(rng, source, target):
    model = Model()
    check(model, [model.op("BITCAST", [model.input(values(rng, source, [5, 2]))], Out(target))])


def test_empty_tensors_move_too(rng):
    model = Model()
    x = model.input(np.zeros([2, 0, 3], np.float32), open_axes=[1])
    other = values(rng, np.float32, [2, 4, 3])
    outputs = [
        model.op("CONCATENATION", [x, model.constant(other), x], axis=1),
        model.op("PAD", [x, model.constant([[0, 1], [2, 0], [0, 0]])]),
        model.op("TRANSPOSE", [x, model.constant([2, 1, 0])]),
        model.op("TILE", [x, model.constant([2, 2, 2])]),
        model.op("RESHAPE", [x, model.constant([-1, 6])]),
    ]
    zeros = [np.zeros(sizes, np.float32) for sizes in ([3, 2, 3], [3, 0, 2], [4, 0, 6], [0, 6])]
    check_numpy(model, outputs, [other, *zeros])


def test_int8_concatenation_rescales_as_uint8_does(rng):
    def build(dtype, shift):
        model = Model()
        inputs = [
            model.input((part + shift).astype(dtype), Quant(scale, 100 + shift))
            for part, scale in zip(parts, [0.25, 0.75], strict=True)
        ]
        return model, [model.op("CONCATENATION", inputs, axis=1)]

    parts = rng.integers(0, 256, [2, 9, 30])
    [unsigned] = check(*build(np.uint8, 0))
    check_numpy(*build(np.int8, -128), [(unsigned.astype(int) - 128).astype(np.int8)])


HUGE = np.int64(2**62)


@pytest.mark.parametrize(
    ("op", "arguments", "options", "message"),
    [
        ("RESHAPE", [[5, -1]], {}, r"24 elements of \[2,3,4\] do not fit"),
        ("RESHAPE", [[-1, -1]], {}, "more than one -1"),
        ("RESHAPE", [[0, -1]], {}, "do not fit"),
        ("RESHAPE", [[-2, -12]], {}, "negative"),
        ("SQUEEZE", [], {"squeeze_dims": [1]}, "does not have size 1"),
        ("EXPAND_DIMS", [4], {}, "axis 4 is outside"),
        ("TRANSPOSE", [[0, 1, 1]], {}, "twice"),
        ("TRANSPOSE", [[0, 1]], {}, "an entry for each axis"),
        ("REVERSE_V2", [[3]], {}, "axis 3 is outside"),
        ("TILE", [[1, -1, 1]], {}, "negative"),
        ("TILE", [np.array([1, HUGE, 1])], {}, "most allowed"),
        ("TILE", [[2000, 2000, 2000]], {}, "elements allowed"),
        ("BROADCAST_TO", [[3, 4]], {}, "does not broadcast"),
        ("PAD", [[[0, 0], [0, -1], [0, 0]]], {}, "negative"),
        ("PAD", [np.full([3, 2], HUGE)], {}, "most allowed"),
        ("MIRROR_PAD", [[[2, 0], [0, 0], [0, 0]]], {"mode": "REFLECT"}, "has 1 to mirror"),
        ("SLICE", [[0, 2, 0], [1, 2, 1]], {}, "leaves the shape"),
        ("SLICE", [[0, 4, 0], [1, -1, 1]], {}, "leaves the shape"),
        ("STRIDED_SLICE", [[0], [1], [0]], {}, "include 0"),
        ("STRIDED_SLICE", [[2], [3], [1]], {"shrink_axis_mask": 1}, "index 2 is outside"),
        ("STRIDED_SLICE", [[0] * 4, [1] * 4, [1] * 4], {}, "4 indices"),
        ("STRIDED_SLICE", [[0, 0], [1, 1], [1, 1]], {"ellipsis_mask": 3}, "one ellipsis"),
        ("SPLIT_V", [[5], 2], {"num_splits": 1}, "do not add up"),
        ("UNPACK", [], {"num": 1, "axis": 0}, "does not have size 1"),
        ("CONCATENATION", [np.zeros([2, 4, 4], np.float32)], {"axis": 0}, "differ"),
        ("SPACE_TO_DEPTH", [], {"block_size": 2}, "4 dimensions"),
        ("SPACE_TO_BATCH_ND", [[0], [[0, 0]]], {}, "block size is 0"),
        ("SPACE_TO_BATCH_ND", [[2], [[0, 0]]], {}, "does not divide by 2"),
        ("BATCH_TO_SPACE_ND", [[2], [[4, 3]]], {}, "crops 7 cells"),
    ],
)
def test_bad_arguments_are_refused(op, arguments, options, message):
    model = Model()
    x = model.input(np.zeros([2, 3, 4], np.float32))
    model.outputs = [model.op(op, [x, *map(model.constant, arguments)], **options)]
    with pytest.raises(npu.Error, match=f"^(invalid model|limit).*{op}.*{message}"):
        npu.load(model.serialize())


def test_bad_argument_at_run_time_is_an_invalid_input():
    model = Model()
    x = np.arange(6, dtype=np.float32)
    model.outputs = [model.op("RESHAPE", [model.input(x), model.input(np.int32([1, 6]))])]
    job = npu.load(model.serialize()).job()
    with pytest.raises(npu.Error, match=r"^invalid input.*RESHAPE.*\[4, ?2\]"):
        job.run([x, np.int32([4, 2])])
    assert job.run([x, np.int32([3, 2])])[0].shape == (3, 2)
