"""Constants that are sparse, packed or empty."""

import numpy as np
import pytest
from tensorflow.lite.python import schema_py_generated as schema

import npu

from .generate import values
from .harness import check, check_file
from .writer import Model, Out, Quant, tensor_type

VECTORS = {np.int32: "Int32Vector", np.uint16: "Uint16Vector", np.uint8: "Uint8Vector"}


def index_vector(numbers, dtype):
    table = getattr(schema, VECTORS[dtype] + "T")()
    table.values = np.asarray(numbers, dtype)
    return getattr(schema.SparseIndexVector, VECTORS[dtype]), table


def sparse(model, dense, formats, order=None, blocks=None, index_type=np.int32, quant=None):
    """A constant stored as a tree. `formats` has a letter for each level: d dense, c compressed."""
    blocks = blocks or {}
    tree = dense
    for axis, size in blocks.items():
        tree = tree.reshape(*tree.shape[:axis], -1, size, *tree.shape[axis + 1 :])
        tree = np.moveaxis(tree, axis + 1, -1)
    order = order or list(range(tree.ndim))
    nodes = tree.transpose(order)[None]
    layout = schema.SparsityParametersT()
    layout.traversalOrder, layout.blockMap, layout.dimMetadata = order, list(blocks), []
    for letter in formats:
        level = schema.DimensionMetadataT()
        layout.dimMetadata.append(level)
        kept = np.ones(nodes.shape[:2], bool)
        if letter == "d":
            level.denseSize = nodes.shape[1]
        else:
            kept = nodes.any(axis=tuple(range(2, nodes.ndim)))
            level.format = schema.DimensionType.SPARSE_CSR
            segments = [0, *np.cumsum(kept.sum(1))]
            level.arraySegmentsType, level.arraySegments = index_vector(segments, index_type)
            level.arrayIndicesType, level.arrayIndices = index_vector(kept.nonzero()[1], index_type)
        nodes = nodes[kept]
    tensor = model.constant(nodes, quant)
    tensor.table.shape, tensor.table.sparsity = list(dense.shape), layout
    return tensor


def mostly_zeros(rng, dtype, sizes):
    return np.where(rng.random(sizes) < 0.2, values(rng, dtype, sizes), 0).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
@pytest.mark.parametrize(
    ("formats", "order", "blocks", "index_type"),
    [
        ("ddc", None, None, np.int32),
        ("ccc", None, None, np.uint8),
        ("dcd", [2, 0, 1], None, np.uint16),
        ("ddcd", None, {2: 4}, np.uint8),
        ("ddcdd", None, {0: 2, 2: 4}, np.int32),
        ("dccdd", [1, 0, 2, 3, 4], {0: 3, 2: 2}, np.uint16),
    ],
)
def test_densify(rng, dtype, formats, order, blocks, index_type):
    model, dense = Model(), mostly_zeros(rng, dtype, [6, 3, 8])
    stored = sparse(model, dense, formats, order, blocks, index_type)
    [y] = check(model, [model.op("DENSIFY", [stored])], tolerance=0)
    np.testing.assert_array_equal(y, dense)


def test_sparse_tensor_may_hold_nothing():
    model, dense = Model(), np.zeros([3, 4], np.float32)
    model.outputs = [model.op("DENSIFY", [sparse(model, dense, "dc")])]
    check_file(model.serialize(), [[]], [[dense]])


@pytest.mark.parametrize(("formats", "blocks"), [("dc", None), ("dcd", {1: 4})])
def test_fully_connected_takes_sparse_weights(rng, formats, blocks):
    model = Model()
    weights = sparse(model, mostly_zeros(rng, np.float32, [7, 24]), formats, blocks=blocks)
    inputs = [model.input(values(rng, np.float32, [3, 24])), weights]
    inputs.append(model.constant(values(rng, np.float32, [7])))
    check(model, [model.op("FULLY_CONNECTED", inputs, version=8)])


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("indices", [0, 4], "index 4 is outside"),
        ("indices", [-1, 1], "index -1 is outside"),
        ("indices", [0], "segments"),
        ("segments", [0, 2], "segments"),
        ("segments", [0, 3, 2], "segments"),
        ("segments", [1, 1, 2], "segments"),
        ("denseSize", 3, "size 3, not 2"),
        ("traversalOrder", [1, 1], "each of its 2 dimensions once"),
        ("blockMap", [0], "each of its 3 dimensions once"),
        ("data", b"1234", "holds 4 bytes"),
    ],
)
def test_damaged_sparse_layout_is_refused(path, value, message):
    model = Model()
    stored = sparse(model, np.eye(2, 4, dtype=np.float32), "dc")
    model.outputs = [model.op("DENSIFY", [stored])]
    layout = stored.table.sparsity
    rows, columns = layout.dimMetadata
    if path == "data":
        model.buffers[-1] = value
    elif path in ("indices", "segments"):
        getattr(columns, "array" + path.title()).values = np.int32(value)
    else:
        setattr(rows if path == "denseSize" else layout, path, value)
    with pytest.raises(npu.Error, match=f"^invalid model.*{message}"):
        npu.load(model.serialize())


def test_small_sparse_file_may_not_take_gigabytes():
    model = Model()
    stored = sparse(model, np.eye(1, dtype=np.float32), "dc")
    stored.table.shape = [1, 2**30]
    model.outputs = [model.op("DENSIFY", [stored])]
    with pytest.raises(npu.Error, match=r"^limit.*expand to more than"):
        npu.load(model.serialize())


def nibbles(rng, model, sizes, quant):
    numbers = np.resize(rng.integers(0, 16, np.prod(sizes), np.uint8), -(-np.prod(sizes) // 2) * 2)
    tensor = model.constant(numbers[::2] | numbers[1::2] << 4, quant)
    tensor.table.type, tensor.table.shape = tensor_type("INT4"), sizes
    return tensor


@pytest.mark.parametrize("scales", [1, 5])
@pytest.mark.parametrize("op", ["FULLY_CONNECTED", "CONV_2D"])
def test_int4_weights(rng, op, scales):
    model, scale = Model(), rng.uniform(0.05, 0.1, scales).astype(np.float32)
    is_matrix = op == "FULLY_CONNECTED"
    inputs = [
        model.input(values(rng, np.int8, [4, 6] if is_matrix else [1, 4, 4, 3]), Quant(0.5, 3)),
        nibbles(rng, model, [5, 6] if is_matrix else [5, 1, 1, 3], Quant(scale)),
        model.constant(rng.integers(-99, 99, 5, np.int32), Quant(scale * 0.5)),
    ]
    options = {} if is_matrix else {"stride_h": 1, "stride_w": 1}
    check(model, [model.op(op, inputs, Out(np.int8, Quant(0.7, -5)), **options)])


def test_int4_embedding_table(rng):
    model = Model()
    table = nibbles(rng, model, [5, 6], Quant(rng.uniform(0.05, 0.1, 5)))
    y = model.op("EMBEDDING_LOOKUP", [model.input(np.int32([4, 0, 2])), table], Out(np.float32))
    check(model, [y], tolerance=0)


def test_int4_constant_of_the_wrong_size_is_refused(rng):
    model = Model()
    table = nibbles(rng, model, [5, 6], Quant(0.1))
    table.table.shape = [5, 8]
    model.outputs = [model.op("DEQUANTIZE", [table], Out(np.float32))]
    with pytest.raises(npu.Error, match=r"^invalid model.*20 bytes.*holds 15"):
        npu.load(model.serialize())


def test_constant_may_have_no_elements(rng):
    model = Model()
    x = model.input(values(rng, np.float32, [1, 1]))
    outputs = [
        model.op("RESHAPE", [x, model.constant(np.zeros([0], np.int32))]),
        model.op("CONCATENATION", [model.constant(np.zeros([0, 1], np.float32)), x], axis=0),
    ]
    assert [y.shape for y in check(model, outputs)] == [(), (1, 1)]
