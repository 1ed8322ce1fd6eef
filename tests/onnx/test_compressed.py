"""Weights that stay as narrow as the file has them."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import npu

from .decoders import MICROSOFT
from .harness import (
    Const,
    Open,
    build,
    build_op,
    check_model,
    check_op,
    contexts,
    floats,
    ints,
    node,
    run,
    run_onnxruntime,
)


def packed(values, bits):
    """Rows of integers as bytes, the lowest bits first."""
    each = 8 // bits
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % each)])
    return np.uint8((padded.reshape(*values.shape[:-1], -1, each) << np.arange(0, 8, bits)).sum(-1))


def n_bits(rng, rows, depth, columns, bits, block, zero_points=False, kind=Const, **attributes):
    """A model, its inputs, and the exact product."""
    blocks = -(-depth // block)
    integers = rng.integers(0, 2**bits, (columns, blocks, block))
    scales = floats(rng, columns, blocks) / 2**bits
    zeros = rng.integers(0, 2**bits, scales.shape) if zero_points else np.array(2 ** (bits - 1))
    weights = ((integers - zeros[..., None]) * scales[..., None]).reshape(columns, -1)[:, :depth]
    x, bias = floats(rng, 1, rows, depth), floats(rng, columns)
    operands = [packed(integers, bits), scales, packed(zeros, bits) if zero_points else None]
    model, inputs = build_op(
        "MatMulNBits",
        x,
        *(each if each is None else kind(each) for each in [*operands, None, bias]),
        domain=MICROSOFT,
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
        **attributes,
    )
    return model, inputs, x @ weights.T + bias


SIZES = [(1, 256, 64, 32), (1, 100, 7, 16), (3, 384, 33, 128), (14, 96, 50, 32), (41, 600, 130, 64)]


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("rows", "depth", "columns", "block"), SIZES)
def test_without_an_accuracy_level_the_product_is_in_floats(
    rng, rows, depth, columns, block, bits, zero_points
):
    model, inputs, exact = n_bits(rng, rows, depth, columns, bits, block, zero_points)
    check_model(model, inputs, expected=[np.float32(exact)], atol=1e-4)
    check_model(model, inputs, atol=2e-4)


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("rows", "depth", "columns", "block"), SIZES)
def test_at_level_4_the_error_is_that_of_8_bit_activations(
    rng, rows, depth, columns, block, bits, zero_points
):
    model, inputs, exact = n_bits(
        rng, rows, depth, columns, bits, block, zero_points, accuracy_level=4
    )
    results = [run(model, inputs, context=context) for context in contexts().values()]
    # Rounding to 1/127 of a block's largest, some 3 deviations, costs 0.7% of the result's.
    assert np.std(results[0][0] - exact) < 0.02 * np.std(exact)
    check_model(model, inputs, expected=results[0], atol=1e-4)


def test_level_4_is_no_further_from_the_exact_product_than_onnx_runtime():
    model, inputs, exact = n_bits(np.random.default_rng(0), 40, 512, 256, 4, 32, accuracy_level=4)
    [ours], [theirs] = run(model, inputs), run_onnxruntime(model, inputs)
    assert np.std(ours - exact) <= 1.01 * np.std(theirs - exact)


@pytest.mark.parametrize("level", [0, 4])
def test_a_nan_reaches_only_its_own_row(rng, level):
    model, inputs, _ = n_bits(rng, 9, 64, 20, 4, 32, accuracy_level=level)
    inputs["x0"][0, 2, 40] = np.nan
    for context in contexts().values():
        [y] = run(model, inputs, context=context)
        assert np.isnan(y[0]).sum(-1).tolist() == [0, 0, 20, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("depth", [96, 100])
def test_zero_points_may_be_real(rng, depth):
    blocks = -(-depth // 32)
    weights = rng.integers(0, 256, (20, blocks, 16), np.uint8)
    operands = weights, floats(rng, 20 * blocks) / 8, 8 + floats(rng, 20 * blocks)
    sizes = {"K": depth, "N": 20, "bits": 4, "block_size": 32}
    x = Open(floats(rng, 2, 3, depth))
    check_op("MatMulNBits", x, *map(Const, operands), domain=MICROSOFT, atol=1e-4, **sizes)


def test_weights_may_come_with_the_run(rng):
    model, inputs, exact = n_bits(rng, 5, 96, 20, 4, 32, True, kind=np.asarray)
    check_model(model, inputs, expected=[np.float32(exact)], atol=1e-4)


@pytest.mark.parametrize("length", [0, 8])
def test_too_few_weights_are_refused_whatever_is_known_of_the_input(rng, length):
    operands = Const(np.zeros((20, 2, length), np.uint8)), Const(floats(rng, 20, 2))
    sizes = {"K": 64, "N": 20, "bits": 4, "block_size": 32, "accuracy_level": 4}
    x = Open(floats(rng, 1, 64), ranked=False)
    model, _ = build_op("MatMulNBits", x, *operands, domain=MICROSOFT, **sizes)
    with pytest.raises(npu.InvalidModelError, match="a row must have 32 bytes"):
        npu.load(model)


def weight_bytes(model, inputs):
    with npu.load(model) as graph:
        graph.run(inputs)
        return graph.memory().weights


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
def test_dequantized_blocks_stay_packed(rng, dtype, rows):
    limits = ml_dtypes.iinfo(dtype)
    w, zeros = (rng.integers(limits.min, limits.max + 1, (n, 256)).astype(dtype) for n in (512, 16))
    nodes = [
        node("DequantizeLinear", ["w", "scales", "zeros"], "real", axis=0, block_size=32),
        node("MatMul", ["x", "real"]),
    ]
    inputs = {"x": floats(rng, rows, 512)}
    scales = floats(rng, 16, 256) / limits.max
    model = build(nodes, inputs, {"w": w, "scales": scales, "zeros": zeros})
    check_model(model, inputs, atol=3e-4)
    assert weight_bytes(model, inputs) < 1.6 * w.size * limits.bits / 8


@pytest.mark.parametrize("rows", [1, 4, 30])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_large_matrices_of_halves_stay_narrow(rng, dtype, rows):
    w, inputs = floats(rng, 1024, 1100, dtype=dtype), {"x": floats(rng, rows, 1024)}
    nodes = [node("Cast", ["w"], "real", to=onnx.TensorProto.FLOAT), node("MatMul", ["x", "real"])]
    model = build(nodes, inputs, {"w": w}, shapes={"x": [None, 1024]})
    check_model(model, inputs, expected=[np.float32(inputs["x"] @ np.float64(w))], atol=3e-4)
    assert weight_bytes(model, inputs) < 1.1 * w.nbytes


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("form", ["bytes of 4 bits", "bytes", "int4"])
@pytest.mark.parametrize("blocks", [3, 4])
def test_a_gather_widens_only_its_rows(rng, blocks, form, zero_points):
    bits = 8 if form == "bytes" else 4
    table, zeros = (rng.integers(0, 2**bits, (3000, n)) for n in (32 * blocks, blocks))
    scales, picked = floats(rng, 3000, blocks), ints(0, 2999, -1, 17).reshape(2, 2)
    centres = zeros.repeat(32, 1) if zero_points else 2 ** (bits - 1)

    def stored(x):
        return Const((x - 8).astype(ml_dtypes.int4) if form == "int4" else packed(x, bits))

    model, inputs = build_op(
        "GatherBlockQuantized",
        stored(table),
        Open(picked),
        Const(scales),
        *([stored(zeros)] if zero_points else []),
        domain=MICROSOFT,
        bits=bits,
        block_size=32,
    )
    check_model(
        model, inputs, expected=[np.float32((table - centres) * scales.repeat(32, 1))[picked]]
    )
    # ONNX Runtime 1.26 misreads zero points whose rows end in the middle of a byte.
    if blocks % 2 == 0:
        check_model(model, inputs)
    assert weight_bytes(model, inputs) < 1.6 * table.size * bits / 8
    with pytest.raises(npu.InvalidInputError):
        run(model, {"x1": ints(3000)[None]})


def test_weights_that_two_branches_share_are_held_once(rng):
    def branch(name):
        result = onnx.helper.make_empty_tensor_value_info(name)
        return onnx.helper.make_graph([node("MatMul", ["x", "w"], name)], name, [], [result])

    w, x = floats(rng, 512, 512), floats(rng, 1, 512)
    choice = node("If", ["which"], then_branch=branch("a"), else_branch=branch("b"))
    graph = npu.load(build([choice], {"which": np.array(True), "x": x}, {"w": w}))
    for which in (True, False):
        np.testing.assert_allclose(graph.run([np.array(which), x])[0], x @ w, atol=1e-4)
    assert w.nbytes <= graph.memory().weights < 1.1 * w.nbytes
