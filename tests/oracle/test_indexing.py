"""Operators that go where their data says."""

import numpy as np
import pytest

import npu

from .generate import between, pick, quant, shape, values
from .harness import check, check_file
from .writer import Model, Out, Quant

PROBLEMS = 8
INDEX_TYPES = [np.int32, np.int64]
each_type = pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8, np.int32, np.int64])


def data(rng, model, dtype, sizes):
    narrow = np.dtype(dtype).itemsize == 1
    return model.input(values(rng, dtype, sizes), quant(rng, dtype) if narrow else None)


def places(rng, sizes, leading, dtype=np.int32):
    return rng.integers(0, sizes, [*leading, len(sizes)]).astype(dtype)


@each_type
def test_gather(rng, dtype):
    for _ in range(2 * PROBLEMS):
        model, sizes = Model(), shape(rng, between(rng, 1, 4))
        axis = between(rng, 0, len(sizes) - 1)
        batch = between(rng, 0, axis)
        picks = rng.integers(0, sizes[axis], sizes[:batch] + shape(rng, between(rng, 0, 2)))
        index_type = pick(rng, [np.int16, *INDEX_TYPES])
        inputs = [data(rng, model, dtype, sizes), model.input(np.asarray(picks, index_type))]
        axis -= pick(rng, [0, len(sizes)])
        check(model, [model.op("GATHER", inputs, axis=axis, batch_dims=batch)], tolerance=0)


def test_gather_of_long_rows(rng):
    model = Model()
    inputs = [
        data(rng, model, np.float32, [2, 2, 3, 9001]),
        model.input(np.int32([[2, 0], [1, 1]])),
    ]
    check(model, [model.op("GATHER", inputs, axis=2, batch_dims=1)], tolerance=0)


@each_type
def test_gather_nd(rng, dtype):
    for _ in range(PROBLEMS):
        model, sizes = Model(), shape(rng, between(rng, 1, 4))
        named, leading = sizes[: between(rng, 1, len(sizes))], shape(rng, between(rng, 0, 2))
        where = model.input(places(rng, named, leading, pick(rng, INDEX_TYPES)))
        y = model.op("GATHER_ND", [data(rng, model, dtype, sizes), where])
        check(model, [y], tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8, np.int32, np.int64, bool])
def test_scatter_nd_sums_repeated_places(rng, dtype):
    for _ in range(PROBLEMS):
        model, sizes = Model(), [*shape(rng, between(rng, 0, 2), 3), pick(rng, [2, 70])]
        named, leading = between(rng, 1, len(sizes)), shape(rng, between(rng, 1, 2))
        where = model.input(places(rng, sizes[:named], leading))
        updates = model.input(values(rng, dtype, leading + sizes[named:]))
        y = model.op("SCATTER_ND", [where, updates, model.constant(sizes)], Out(dtype))
        check(model, [y], tolerance=0)


@each_type
@pytest.mark.parametrize("where", [[4, 0, 3], [[0, 1], [4, 2], [2, 2]]], ids=str)
def test_sparse_to_dense(rng, dtype, where):
    model, where = Model(), np.int32(where)
    inputs = [
        model.input(where),
        model.constant([5, 3][: where.ndim]),
        model.input(values(rng, dtype, where.shape[:1])),
        model.input(values(rng, dtype, [])),
    ]
    check(model, [model.op("SPARSE_TO_DENSE", inputs, Out(dtype))], tolerance=0)


@pytest.mark.parametrize(("where", "dense"), [(2, [1, 1, 7, 1]), ([3, 0], [7, 1, 1, 7])])
def test_sparse_to_dense_with_scalars_which_tensorflow_cannot_run(where, dense):
    model = Model()
    inputs = [model.input(np.int32(where)), *map(model.constant, [[4], 7.0, 1.0])]
    model.outputs = [model.op("SPARSE_TO_DENSE", inputs, Out(np.float32))]
    check_file(model.serialize(), [model.samples], [[np.float32(dense)]])


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("combine", ["SUM", "PROD", "MAX", "MIN"])
def test_unsorted_segments(rng, dtype, combine):
    for _ in range(PROBLEMS // 2):
        model, ids_shape = Model(), shape(rng, between(rng, 1, 2), 3)
        x = model.input(
            rng.uniform(-4, 4, ids_shape + shape(rng, between(rng, 0, 2))).astype(dtype)
        )
        ids = model.input(rng.integers(-1, 4, ids_shape, np.int32))
        y = model.op(f"UNSORTED_SEGMENT_{combine}", [x, ids, model.constant(5)])
        check(model, [y], tolerance=0)


def test_segment_sum_has_as_many_rows_as_its_ids_say(rng):
    model, x = Model(), values(rng, np.float32, [5, 3])
    runs = [[x, np.int32(ids)] for ids in ([0, 0, 1, 1, 2], [0, 0, 0, 0, 0], [0, 1, 2, 3, 4])]
    y = model.op("SEGMENT_SUM", [*map(model.input, runs[0])])
    check(model, [y], runs=runs, builtin_kernels=True)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int32, np.int64, bool])
def test_dynamic_update_slice_moves_its_start_to_fit(rng, dtype):
    for _ in range(PROBLEMS):
        model, sizes = Model(), shape(rng, between(rng, 1, 4), 9)
        part = [between(rng, 1, size) for size in sizes]
        inputs = [model.input(values(rng, dtype, size)) for size in (sizes, part)]
        inputs.append(model.input(rng.integers(-2, 10, len(sizes), np.int32)))
        check(model, [model.op("DYNAMIC_UPDATE_SLICE", inputs)], tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int16, np.int64])
def test_reverse_sequence(rng, dtype):
    for _ in range(PROBLEMS):
        model, sizes = Model(), shape(rng, between(rng, 2, 4))
        batch, sequence = map(int, rng.permutation(len(sizes))[:2])
        lengths = rng.integers(0, sizes[sequence] + 1, sizes[batch], pick(rng, INDEX_TYPES))
        inputs = [model.input(values(rng, dtype, sizes)), model.input(lengths)]
        y = model.op("REVERSE_SEQUENCE", inputs, seq_dim=sequence, batch_dim=batch)
        check(model, [y], tolerance=0)


@each_type
def test_one_hot(rng, dtype):
    for _ in range(PROBLEMS):
        model, sizes = Model(), shape(rng, between(rng, 0, 3))
        hot = model.input(np.asarray(rng.integers(-1, 6, sizes), pick(rng, INDEX_TYPES)))
        on, off = (model.constant(values(rng, dtype, [])) for _ in range(2))
        axis = between(rng, -1, len(sizes))
        y = model.op("ONE_HOT", [hot, model.constant(5), on, off], Out(dtype), axis=axis)
        check(model, [y], tolerance=0)


@pytest.mark.parametrize("dtype", [bool, np.float32, np.int8, np.int32, np.int64])
@pytest.mark.parametrize("sizes", [[9], [3, 1, 4]], ids=str)
def test_where_feeds_what_follows(rng, dtype, sizes):
    runs = [[values(rng, dtype, sizes) * (rng.random(sizes) < share)] for share in [0.5, 1, 0.8]]
    model = Model()
    x = model.input(runs[0][0])
    where = model.op("WHERE", [x], Out(np.int64))
    y = model.op("GATHER_ND", [model.constant(values(rng, np.float32, sizes)), where])
    check(model, [where, y], runs=[*runs, [np.zeros(sizes, dtype)]])


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8, np.int16, np.int32, np.int64])
@pytest.mark.parametrize("index_type", INDEX_TYPES)
def test_unique(rng, dtype, index_type):
    runs = [[rng.choice(values(rng, dtype, [kinds]), 300)] for kinds in [1, 200, 7]]
    model = Model()
    outputs = [Out(dtype), Out(index_type)]
    outputs = model.op("UNIQUE", [model.input(runs[0][0])], outputs, idx_out_type=index_type)
    check(model, outputs, runs=runs, tolerance=0)


@pytest.mark.parametrize(
    ("stored", "scales", "result"),
    [
        (np.float32, 0, np.float32),
        (np.int8, 1, np.int8),
        (np.int8, 1, np.float32),
        (np.uint8, 1, np.float32),
        (np.int8, 11, np.float32),
    ],
)
def test_embedding_lookup(rng, stored, scales, result):
    model = Model()
    table_quant = Quant(rng.uniform(0.01, 0.1, scales)) if scales else None
    table = model.constant(values(rng, stored, [11, 3, 6]), table_quant)
    ids = model.input(rng.integers(0, 11, 8, np.int32))
    out = Out(result, table_quant if result == stored else None)
    check(model, [model.op("EMBEDDING_LOOKUP", [ids, table], out)], tolerance=0)


@pytest.mark.parametrize("bad", [-1, 5, 2**31 - 1, -(2**31)])
@pytest.mark.parametrize(
    "op", ["GATHER", "GATHER_ND", "EMBEDDING_LOOKUP", "SCATTER_ND", "REVERSE_SEQUENCE"]
)
def test_index_out_of_range_is_named_and_the_job_goes_on(op, bad):
    model = Model()
    table = model.constant(np.ones([2, 4] if op == "REVERSE_SEQUENCE" else [5, 2], np.float32))
    good = np.ones([2, 1] if op.endswith("ND") else [2], np.int32)
    ids = model.input(good)
    inputs = {
        "EMBEDDING_LOOKUP": [ids, table],
        "SCATTER_ND": [ids, model.constant([1.0, 2.0]), model.constant([5])],
    }.get(op, [table, ids])
    options = {"seq_dim": 1} if op == "REVERSE_SEQUENCE" else {}
    model.outputs = [model.op(op, inputs, Out(np.float32), **options)]
    job = npu.load(model.serialize()).job()
    before = job.run([good])[0]
    with pytest.raises(npu.Error, match=f"^invalid input.*{op}.* {bad} is outside"):
        job.run([np.int32([0, bad]).reshape(good.shape)])
    np.testing.assert_array_equal(job.run([good])[0], before)


@pytest.mark.parametrize(
    ("op", "arguments", "options", "message"),
    [
        ("GATHER", [[0]], {"axis": 2}, "axis 2 is outside"),
        ("GATHER", [[0]], {"axis": 0, "batch_dims": 1}, "1 batch dimensions"),
        ("GATHER", [[0]], {"axis": 1, "batch_dims": 1}, "differ"),
        ("GATHER_ND", [[0, 0, 0]], {}, "do not name places"),
        ("GATHER_ND", [0], {}, "do not name places"),
        ("DYNAMIC_UPDATE_SLICE", [[[1.0] * 4], [0, 0]], {}, "does not fit"),
        ("DYNAMIC_UPDATE_SLICE", [[[1.0]], [0]], {}, "an entry for each axis"),
        ("REVERSE_SEQUENCE", [[1, 1]], {}, "both axis 0"),
        ("REVERSE_SEQUENCE", [[1]], {"seq_dim": 1}, "lengths must have the shape"),
        ("UNSORTED_SEGMENT_SUM", [[0, 0, 0], 1], {}, "updates must have the shape"),
    ],
)
def test_bad_arguments_are_refused(op, arguments, options, message):
    model = Model()
    x = model.input(np.zeros([2, 3], np.float32))
    model.outputs = [model.op(op, [x, *map(model.constant, arguments)], **options)]
    with pytest.raises(npu.Error, match=f"^invalid model.*{op}.*{message}"):
        npu.load(model.serialize())
