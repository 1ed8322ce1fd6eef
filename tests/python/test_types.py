"""Typespecs, quantization by descriptor, and the types that NumPy lacks."""

import ml_dtypes
import numpy as np
import pytest
from helpers import BLOCK_INPUT, floats, run_script, same

import npu

TYPES = {
    "pred": (np.bool_, 15),
    "s2": (ml_dtypes.int2, 4),
    "s4": (ml_dtypes.int4, 8),
    "s8": (np.int8, 15),
    "s16": (np.int16, 30),
    "s32": (np.int32, 60),
    "s64": (np.int64, 120),
    "u2": (ml_dtypes.uint2, 4),
    "u4": (ml_dtypes.uint4, 8),
    "u8": (np.uint8, 15),
    "u16": (np.uint16, 30),
    "u32": (np.uint32, 60),
    "u64": (np.uint64, 120),
    "f8e5m2": (ml_dtypes.float8_e5m2, 15),
    "f8e4m3fn": (ml_dtypes.float8_e4m3fn, 15),
    "f16": (np.float16, 30),
    "bf16": (ml_dtypes.bfloat16, 30),
    "f32": (np.float32, 60),
    "f64": (np.float64, 120),
    "c64": (np.complex64, 120),
    "c128": (np.complex128, 240),
}


@pytest.mark.parametrize("name", TYPES)
def test_typespec(name):
    dtype, size = TYPES[name]
    spec = npu.Typespec(name, [3, 5])
    assert (spec.type, spec.shape, spec.dtype, spec.byte_size) == (name, (3, 5), dtype, size)
    assert spec == npu.Typespec(dtype, (3, 5)) == npu.Typespec(np.dtype(dtype).name, (3, 5))


def test_typespec_conversions(block):
    spec = block.inputs[0].typespec.to_type("bf16").to_shape((None, 2))
    assert (str(spec), spec.byte_size) == ("bf16[?,2]", 0)
    assert (npu.Typespec.token().shape, npu.Typespec.token().byte_size) == ((), 0)


@pytest.mark.parametrize(("name", "shape"), [("i4", ()), (object, ()), (None, ()), ("u8", (-2,))])
def test_bad_typespecs(name, shape):
    with pytest.raises(npu.InvalidArgumentError):
        npu.Typespec(name, shape)


def test_quantize_rounds_ties_away_and_saturates():
    tensor = npu.Descriptor(type="s8", scale=0.5, zero_point=3)
    real = [[0.25, -0.25, 0.2, 1], [1e9, -np.inf, np.nan, 0]]
    same(tensor.quantize(real), np.array([[4, 2, 3, 5], [127, -128, 3, 3]], np.int8))
    same(tensor.dequantize([4, -128]), floats(0.5, -65.5))
    same(tensor.quantize(1), np.int8(5))


def test_dequantize_reads_arrays_and_raw_bytes(block):
    [tensor] = block.inputs
    real = (BLOCK_INPUT - np.float32(121)) * np.float32(0.05)
    same(tensor.dequantize(BLOCK_INPUT), real)
    same(tensor.dequantize(BLOCK_INPUT.tobytes()), real)
    same(tensor.dequantize(BLOCK_INPUT.T), real.T)
    same(tensor.quantize(real.T), BLOCK_INPUT.T)
    for wrong in (BLOCK_INPUT.view(np.int8), bytes(503)):
        with pytest.raises(npu.Error, match=r"^invalid"):
            tensor.dequantize(wrong)


def test_quantization_along_an_axis():
    tensor = npu.Descriptor(
        type="s8", shape=(2, 3), scale=0, axis=0, axis_scales=(1, 0.5), axis_zero_points=(0, 10)
    )
    real = floats([1, 2, 3], [1, 2, 3])
    same(tensor.quantize(real), np.array([[1, 2, 3], [12, 14, 16]], np.int8))
    same(tensor.dequantize(tensor.quantize(real)), real)
    with pytest.raises(npu.InvalidInputError, match="2 values along axis 0"):
        tensor.quantize(real.T)


@pytest.mark.parametrize("name", ["f8e5m2", "f8e4m3fn", "f16", "bf16"])
def test_narrow_floats_agree_with_ml_dtypes(name):
    tensor = npu.Descriptor(type=name)
    real = np.random.default_rng(0).normal(0, 20, 500).astype(np.float32)
    narrow = real.astype(tensor.dtype)
    same(tensor.quantize(real), narrow)
    same(tensor.dequantize(narrow), narrow.astype(np.float32))


@pytest.mark.parametrize("name", ["s2", "s4", "u2", "u4"])
def test_sub_byte_types_cross_packed(name):
    tensor = npu.Descriptor(type=name)
    limits = ml_dtypes.iinfo(tensor.dtype)
    values = np.random.default_rng(0).integers(limits.min, limits.max + 1, (3, 7))
    same(tensor.quantize(values), values.astype(tensor.dtype))
    same(tensor.dequantize(values.astype(tensor.dtype)), values.astype(np.float32))
    same(tensor.dequantize(values.tolist()), values.astype(np.float32))
    with pytest.raises(npu.InvalidInputError, match="does not fit"):
        tensor.dequantize([limits.max + 1])


def test_ml_dtypes_is_optional():
    printed = run_script("""
        sys.modules["ml_dtypes"] = None
        same(npu.load(BLOCK).run([BLOCK_INPUT.tolist()])[0], BLOCK_OUTPUT)
        try:
            npu.Typespec("bf16").dtype
        except npu.UnsupportedError as error:
            print(error)
    """)
    assert printed.endswith("pip install ml_dtypes")
