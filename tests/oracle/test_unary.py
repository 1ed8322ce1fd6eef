"""Functions of one tensor, and conversions between types."""

import numpy as np
import pytest

import npu

from .generate import EDGE_SIZES, every_value, log_uniform, pick, quant, values, zero_point
from .harness import check, check_file, graphs
from .writer import Model, Out, Quant

EXACT = "ABS NEG SIGN SQUARE SQRT RSQRT FLOOR CEIL ROUND RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1"
INEXACT = "EXP LOG SIN COS TANH LOGISTIC HARD_SWISH ELU GELU"
# TensorFlow's reference set lacks these.
BUILTIN_ONLY = ["SIGN", "CEIL", "ROUND", "ELU"]
CASTS = [bool, np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.int64]
CASTS += [np.float16, np.float32, np.float64, np.complex64]


def one_operator(op, data, scaled=None, out=None, **options):
    model = Model()
    model.outputs = [model.op(op, [model.input(data, scaled)], out, **options)]
    return model


def check_against(model, expected):
    check_file(model.serialize(), [model.samples], [[expected]], tolerance=0)


def floats(rng, op):
    halves = np.arange(-13, 14, dtype=np.float32) / 2
    data = np.concatenate([3 * values(rng, np.float32, [300 + pick(rng, EDGE_SIZES)]), halves])
    return np.abs(data) if op in ("SQRT", "RSQRT", "LOG") else data


@pytest.mark.parametrize("op", [*EXACT.split(), *INEXACT.split()])
def test_float(rng, op):
    tolerance = 0 if op in EXACT.split() else 5e-7
    check(
        one_operator(op, floats(rng, op)), tolerance=tolerance, builtin_kernels=op in BUILTIN_ONLY
    )


@pytest.mark.parametrize("op", ["SQRT", "RSQRT", "LOG", "EXP", "TANH", "ABS", "FLOOR", "CEIL"])
def test_float_at_its_limits(op):
    data = np.array([np.nan, np.inf, -np.inf, 0, -1, 1e30, -1e30, 2**23 + 1, 1e-40], np.float32)
    with np.errstate(all="ignore"):
        expected = 1 / np.sqrt(data) if op == "RSQRT" else getattr(np, op.lower())(data)
    for index in range(len(data)):
        model = one_operator(op, data[index : index + 1])
        check_file(model.serialize(), [model.samples], [[expected[index : index + 1]]], 5e-7)


def test_gelu_by_tanh(rng):
    check(one_operator("GELU", floats(rng, "GELU"), approximate=True), tolerance=5e-7)


@pytest.mark.parametrize("alpha", [0.2, 0.0, -0.5, 3.0])
def test_leaky_relu(rng, alpha):
    check(one_operator("LEAKY_RELU", floats(rng, "LEAKY_RELU"), alpha=alpha), tolerance=0)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("ABS", np.int16),
        ("ABS", np.int32),
        ("NEG", np.int32),
        ("NEG", np.int64),
        ("SIGN", np.int32),
        ("SIGN", np.float64),
        ("LOGICAL_NOT", bool),
    ],
)
def test_other_types(rng, op, dtype):
    data = np.append(values(rng, dtype, [70]), dtype(0))
    check(one_operator(op, data), tolerance=0, builtin_kernels=op in BUILTIN_ONLY)


@pytest.mark.parametrize("op", ["COMPLEX_ABS", "REAL", "IMAG"])
def test_parts_of_a_complex_number(rng, op):
    data = values(rng, np.float32, [3, 34]).view(np.complex64)
    check(one_operator(op, data, out=Out(np.float32)), tolerance=2e-7, builtin_kernels=True)


@pytest.mark.parametrize("case", range(6))
@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *[
            (op, np.int8)
            for op in ["ABS", "EXP", "LOG", "TANH", "ELU", "GELU", "LEAKY_RELU", "RELU_0_TO_1"]
        ],
        *[(op, np.uint8) for op in ["TANH", "GELU", "LEAKY_RELU", "RELU_0_TO_1"]],
        *[(op, np.int16) for op in ["ABS", "EXP", "LOG", "LEAKY_RELU", "RELU", "RELU6"]],
    ],
)
def test_quantized(rng, op, dtype, case):
    unit = 1 / 128 if dtype == np.int16 else 1
    scaled = quant(rng, dtype, 0.002 * unit, (0.03 if op == "EXP" else 0.2) * unit)
    out = Out(dtype, quant(rng, dtype, 0.005 * unit, 0.1 * unit) if case else scaled)
    options = {
        "GELU": {"approximate": case % 2 == 1},
        "LEAKY_RELU": {"alpha": rng.uniform(-1, 2)},
    }.get(op, {})
    check(
        one_operator(op, every_value(dtype), scaled, out, **options),
        builtin_kernels=op in BUILTIN_ONLY,
    )


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize("case", range(12))
def test_quantized_rsqrt(rng, dtype, case):
    scaled = quant(rng, dtype, 1e-4, 1)
    data = every_value(dtype)
    largest = 1 / np.sqrt(scaled.scale)
    out = Quant(largest / np.iinfo(dtype).max * log_uniform(rng, 0.05, 1), zero_point(rng, dtype))
    check(one_operator("RSQRT", data[data >= scaled.zero_point], scaled, Out(dtype, out)))


@pytest.mark.parametrize("op", ["SQRT", "RSQRT"])
def test_quantized_root_of_a_negative_number_is_refused(op):
    model = one_operator(op, np.array([5, 3, 2, 1], np.int8), Quant(0.1, 3))
    for _, graph in graphs(model.serialize()):
        with pytest.raises(npu.Error, match=f"^invalid input: .*{op}.*element 2 .* is 2, which"):
            graph.run(model.samples)


@pytest.mark.parametrize("op", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize("scale", [2**-12, 2**-11, 1.0004 * 2**-12, 2**-9, None, None, None])
def test_sigmoids_of_16_bits(rng, op, scale):
    scaled = Quant(scale or log_uniform(rng, 1e-6, 0.1))
    check(one_operator(op, every_value(np.int16), scaled, Out(np.int16, Quant(2**-15))))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("NEG", np.negative),
        ("SIGN", np.sign),
        ("SQUARE", np.square),
        ("SIN", np.sin),
        ("COS", np.cos),
        ("FLOOR", np.floor),
        ("CEIL", np.ceil),
        ("ROUND", np.round),
    ],
)
def test_quantized_where_tensorflow_has_no_kernel(rng, op, function, dtype):
    scaled, out = Quant(1 / 8, zero_point(rng, dtype)), Quant(1 / 16, zero_point(rng, dtype))
    data, limits = every_value(dtype), np.iinfo(dtype)
    steps = 16 * function((data.astype(float) - scaled.zero_point) / 8).astype(np.float32)
    rounded = np.trunc(steps + np.copysign(0.5, steps).astype(float))
    expected = np.clip(rounded + out.zero_point, limits.min, limits.max).astype(dtype)
    check_against(one_operator(op, data, scaled, Out(dtype, out)), expected)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (np.float32, np.int16),
        (np.int16, np.float32),
        (np.int16, np.int8),
        (np.int16, np.int16),
        (np.int16, np.int32),
        (np.int32, np.int8),
        (np.int32, np.int16),
    ],
)
@pytest.mark.parametrize("case", range(3))
def test_quantize_wide_types(rng, source, target, case):
    op = "DEQUANTIZE" if target == np.float32 else "QUANTIZE"
    data = values(rng, np.float32 if source == np.float32 else np.int16, [5, 203]).astype(source)
    out = Out(target, quant(rng, target, *((0.01, 0.1) if target == np.int8 else (5e-5, 1e-3))))
    check(one_operator(op, data, quant(rng, source, 5e-5, 1e-3), out), tolerance=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_quantize_saturates_and_takes_nan_as_zero(dtype):
    data = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 0.49999997, -0.49999997], np.float32)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    model = one_operator("QUANTIZE", data, out=Out(dtype, Quant(1.0, 3)))
    check_against(model, np.array([3, high, low, high, low, 3, 3], dtype))


def test_dequantize_every_half():
    halves = every_value(np.uint16).view(np.float16)
    check_against(one_operator("DEQUANTIZE", halves, out=Out(np.float32)), np.float32(halves))


@pytest.mark.parametrize("source", CASTS)
def test_cast(rng, source):
    kind = np.dtype(source).kind
    # Outside the target's range, a float's cast is undefined in TensorFlow.
    data = rng.uniform(0, 127, 300).astype(source) if kind in "fc" else values(rng, source, [300])
    data[:3] = 0
    model = Model()
    x = model.input(data)
    targets = [target for target in CASTS if (source, target) != (np.complex64, np.float16)]
    check(model, [model.op("CAST", [x], Out(target)) for target in targets], tolerance=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32, np.int64, np.uint64])
def test_cast_truncates_and_saturates(dtype):
    data = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 2.9, -2.9], np.float32)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    expected = np.array([0, high, low, high, low, 2, max(-2, low)], dtype)
    check_against(one_operator("CAST", data, out=Out(dtype)), expected)


@pytest.mark.parametrize("bits", [2, 8, 16])
def test_fake_quant(rng, bits):
    options = {"min": -rng.uniform(0, 6), "max": rng.uniform(1, 6), "num_bits": bits}
    check(one_operator("FAKE_QUANT", floats(rng, "FAKE_QUANT"), **options), tolerance=2e-7)


@pytest.mark.parametrize("op", ["EXP", "RELU", "CAST", "QUANTIZE"])
@pytest.mark.parametrize("dims", [[], [0], [3, 0, 2]])
def test_scalars_and_empty_tensors(op, dims):
    out = {"CAST": Out(np.int32), "QUANTIZE": Out(np.int32, Quant(1.0))}.get(op, Out(np.float32))
    expected = np.full(dims, op == "EXP", out.dtype)
    check_against(one_operator(op, np.zeros(dims, np.float32), out=out), expected)


@pytest.mark.parametrize(
    ("op", "dtype", "scaled", "out", "options", "message"),
    [
        ("EXP", np.int32, None, None, {}, "^unsupported: .*s32, which exp does not take"),
        ("TANH", np.int8, None, None, {}, "^unsupported: .*s8 without a scale"),
        ("TANH", np.int8, Quant(1.0), Out(np.int8), {}, "its output is s8 without a scale"),
        ("RELU", np.int8, Quant([1.0, 2.0]), None, {}, "a scale for each channel"),
        ("ABS", np.float32, None, Out(np.int32), {}, "gives f32 .* declared as s32"),
        ("LOGICAL_NOT", np.float32, None, None, {}, "f32, which not does not take"),
        ("QUANTIZE", np.float32, None, Out(np.int8), {}, "its output is s8 without a scale"),
        ("QUANTIZE", np.float32, None, Out(np.int8, Quant([1.0] * 3)), {}, "3 scales along"),
        ("DEQUANTIZE", np.int8, None, Out(np.float32), {}, "its input is s8 without a scale"),
        ("CAST", np.float32, None, Out(np.complex128), {}, "converts f32 to c128"),
        ("FAKE_QUANT", np.float32, None, None, {"max": 1, "num_bits": 40}, "has 40 bits"),
        ("FAKE_QUANT", np.float32, None, None, {"num_bits": 8}, "its range is 0 to 0"),
    ],
)
def test_bad_models_are_refused(op, dtype, scaled, out, options, message):
    model = one_operator(op, np.zeros(2, dtype), scaled, out, **options)
    with pytest.raises(npu.Error, match=message):
        npu.load(model.serialize())
