#pragma once

// Conversions between stored elements and the real numbers that they stand for.

#include <cstdint>

#include "ir/value.h"

namespace npu::ir {

// Narrow floats round to nearest, ties to even. f8e4m3fn has no infinity, and overflows to NaN.
float decode_float(Type type, uint32_t bits);
uint32_t encode_float(Type type, float value);

// clamp(zero_point + round(real / scale)), with a float division and ties away from zero.
// NaN becomes the zero point.
int64_t quantize_one(float real, float scale, int32_t zero_point, IntegerRange range);

// Predicates, integers and floats.
bool has_real_values(Type type);

// Convert elements [begin, end) of whole tensors, whose data need not be aligned. The shape matters
// only to quantization along an axis. For a packed type, `begin` starts a byte.
void to_real(const Typespec& spec, const Quantization& quantization, const void* data,
             int64_t begin, int64_t end, float* real);
void from_real(const Typespec& spec, const Quantization& quantization, const float* real,
               int64_t begin, int64_t end, void* data);

// Stores the low `bits` bits of `element`. Packed elements must be stored in order.
void store_bits(int bits, void* data, int64_t index, int64_t element);

// Element `index` of a tensor of any integer type, packed ones included.
int64_t integer_at(Type type, const void* data, int64_t index);

}  // namespace npu::ir
