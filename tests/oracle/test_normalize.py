"""Softmax and the other operators that work along the last axis."""

import numpy as np
import pytest

import npu

from .generate import BYTE_TYPES, EDGE_SIZES, between, log_uniform, pick, quant, shape, values
from .harness import check, check_file
from .writer import Model, Out, Quant


def rows(rng, dtype, low=1e-3, high=1.0, lengths=(*EDGE_SIZES, 300)):
    model = Model()
    dims = [*shape(rng, between(rng, 0, 2)), 20, pick(rng, lengths)]
    return model, model.input(values(rng, dtype, dims), quant(rng, dtype, low, high))


def fixed(dtype, scale, zero):
    """The output that an operator demands. `zero` counts from the bottom of the type."""
    return Out(dtype, None if dtype == np.float32 else Quant(scale, np.iinfo(dtype).min + zero))


@pytest.mark.parametrize("beta", [1.0, 0.3, 40.0, -0.5])
@pytest.mark.parametrize("case", range(5))
def test_float_softmax(rng, beta, case):
    model, x = rows(rng, np.float32)
    check(model, [model.op("SOFTMAX", [x], beta=beta)], tolerance=1e-6)


def test_softmax_with_masked_and_huge_logits(rng):
    data = values(rng, np.float32, [4, 37])
    data[0, 1:] = data[1, ::2] = -np.inf
    data[2] *= 1e37
    data[3, 20] = np.nan
    model = Model()
    check(model, [model.op("SOFTMAX", [model.input(data)], beta=1.0)])


@pytest.mark.parametrize("dtype", [*BYTE_TYPES, np.int16])
@pytest.mark.parametrize("case", range(10))
def test_softmax_to_int16(rng, dtype, case):
    wide = dtype == np.int16
    model, x = rows(rng, dtype, *((1e-5, 1e-2) if wide else (1e-3, 1.0)))
    out = fixed(np.int16, 2.0**-15, 32768) if wide else fixed(np.int16, 2.0**-16, 0)
    check(model, [model.op("SOFTMAX", [x], out, beta=pick(rng, [1.0, log_uniform(rng, 0.1, 9)]))])


@pytest.mark.parametrize("dtype", [np.float32, *BYTE_TYPES])
@pytest.mark.parametrize("case", range(16))
def test_log_softmax(rng, dtype, case):
    model, x = rows(rng, dtype, lengths=(*EDGE_SIZES, 300, 2000))
    check(model, [model.op("LOG_SOFTMAX", [x], fixed(dtype, 1 / 16, 255))])


def test_log_softmax_whose_sum_passes_32_bits():
    model = Model()
    x = model.input(np.zeros([1, 50000], np.int8), Quant(0.1))
    model.outputs = [model.op("LOG_SOFTMAX", [x], fixed(np.int8, 1 / 16, 255))]
    expected = np.full([1, 50000], 127 - round(16 * np.log(50000)), np.int8)
    check_file(model.serialize(), [model.samples], [[expected]])


@pytest.mark.parametrize("dtype", [np.float32, *BYTE_TYPES])
@pytest.mark.parametrize("case", range(16))
def test_l2_normalization(rng, dtype, case):
    model, x = rows(rng, dtype, lengths=(*EDGE_SIZES, 1000))
    # Rows of zeros, and rows that are very nearly so.
    zero = x.quant.zero_point if x.quant else 0
    model.samples[0][..., :4, :] = zero
    for row in range(1, 4):
        model.samples[0][..., row, :row] = zero + 1 if zero < 100 else zero - 1
    check(model, [model.op("L2_NORMALIZATION", [x], fixed(dtype, 1 / 128, 128))])


@pytest.mark.parametrize("radius", [0, 1, 2, 5, 100])
@pytest.mark.parametrize("beta", [0.5, 0.75])
def test_local_response_normalization(rng, radius, beta):
    model = Model()
    x = model.input(values(rng, np.float32, [*shape(rng, 3), pick(rng, EDGE_SIZES)]))
    y = model.op("LOCAL_RESPONSE_NORMALIZATION", [x], radius=radius, bias=2.0, alpha=0.3, beta=beta)
    # The reference kernel leaves the last cell out of the window; TensorFlow's others do not.
    check(model, [y], builtin_kernels=True)


@pytest.mark.parametrize("op", ["SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"])
@pytest.mark.parametrize("dims", [[0, 3], [3, 0]])
def test_empty_rows(op, dims):
    model = Model()
    model.outputs = [model.op(op, [model.input(np.empty(dims, np.float32))])]
    check_file(model.serialize(), [model.samples], [model.samples])


@pytest.mark.parametrize("op", ["SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"])
def test_another_output_scale_is_refused(rng, op):
    model, x = rows(rng, np.int8)
    model.outputs = [model.op(op, [x], Out(np.int8, Quant(0.5)))]
    with pytest.raises(npu.UnsupportedError, match=r"its output must have scale .* got 0\.5"):
        npu.load(model.serialize())


def fourier(rng, dims, lengths):
    model = Model()
    inputs = [model.input(values(rng, np.float32, dims)), model.constant(lengths)]
    model.outputs = [model.op("RFFT2D", inputs, Out(np.complex64))]
    return model


@pytest.mark.parametrize(
    ("dims", "lengths"),
    [
        ([96, 1, 400], [1, 512]),
        ([4, 4], [4, 4]),
        ([2, 3, 5, 9], [8, 8]),
        ([3, 20, 3], [16, 32]),
        ([2, 2, 2], [2, 2]),
    ],
)
def test_rfft2d(rng, dims, lengths):
    check(fourier(rng, dims, lengths), builtin_kernels=True, tolerance=1e-6)


@pytest.mark.parametrize("lengths", [[1, 1], [4, 1], [1, 2]])
def test_rfft2d_of_the_shortest_lengths(rng, lengths):
    model = fourier(rng, [2, 3, 3], lengths)
    expected = np.fft.rfft2(model.samples[0], lengths).astype(np.complex64)
    check_file(model.serialize(), [model.samples], [[expected]])


@pytest.mark.parametrize(
    ("dims", "lengths", "reason"),
    [
        ([4, 4], [4, 6], "^unsupported.*not powers of 2"),
        ([4, 4], [0, 4], "^invalid model.*its lengths are"),
        ([4, 4], [4], "^invalid model.*rows and columns"),
        ([4], [4, 4], "^invalid model.*at least 2 dimensions"),
    ],
)
def test_bad_rfft2d(rng, dims, lengths, reason):
    with pytest.raises(npu.Error, match=reason):
        npu.load(fourier(rng, dims, lengths).serialize())
