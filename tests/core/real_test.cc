#include "ir/real.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "backends/cpu/microkernels/fixed_point.h"
#include "support.h"

namespace npu::test {
namespace {

using ir::Type;

TEST_CASE("narrow floats round-trip, and round to nearest with ties to even") {
  for (const Type type : {Type::kF8E5M2, Type::kF8E4M3FN, Type::kF16, Type::kBF16}) {
    const uint32_t sign = 1U << (ir::bit_width(type) - 1);
    for (uint32_t bits = 0; std::isfinite(ir::decode_float(type, bits + 1)); ++bits) {
      const float value = ir::decode_float(type, bits);
      const float next = ir::decode_float(type, bits + 1);
      const float middle = value + (next - value) / 2;
      REQUIRE_EQ(ir::encode_float(type, value), bits);
      REQUIRE_EQ(ir::encode_float(type, -value), bits | sign);
      REQUIRE_EQ(ir::encode_float(type, middle), bits + bits % 2);
      REQUIRE_EQ(ir::encode_float(type, std::nextafter(middle, value)), bits);
      REQUIRE_EQ(ir::encode_float(type, std::nextafter(middle, next)), bits + 1);
    }
    CHECK(std::isnan(ir::decode_float(type, ir::encode_float(type, NAN))));
  }
  CHECK_EQ(ir::decode_float(Type::kF16, 0x7bff), 65504);
  CHECK_EQ(ir::decode_float(Type::kF16, 1), 0x1p-24F);
  CHECK_EQ(ir::encode_float(Type::kF16, 65520), 0x7c00);
  CHECK_EQ(ir::decode_float(Type::kBF16, 0x3f80), 1);
  CHECK_EQ(ir::decode_float(Type::kF8E5M2, 0x7b), 57344);
  CHECK_EQ(ir::decode_float(Type::kF8E4M3FN, 0x7e), 448);
  CHECK_EQ(ir::encode_float(Type::kF8E4M3FN, 500), 0x7f);
}

TEST_CASE("every narrow float has the value that its fields spell") {
  for (const auto& [type, fraction_bits, bias] : {std::tuple{Type::kF8E5M2, 2, 15},
                                                  {Type::kF8E4M3FN, 3, 7},
                                                  {Type::kF16, 10, 15},
                                                  {Type::kBF16, 7, 127}}) {
    const int width = ir::bit_width(type);
    const int sign = 1 << (width - 1);
    for (int bits = 0; bits < 2 * sign; ++bits) {
      const int exponent = bits % sign >> fraction_bits;
      const double fraction = std::ldexp(bits % (1 << fraction_bits), -fraction_bits);
      double expected = std::ldexp(fraction + (exponent > 0), std::max(exponent, 1) - bias);
      if (type == Type::kF8E4M3FN ? bits % sign == sign - 1 : exponent == 2 * bias + 1) {
        expected = fraction == 0 ? INFINITY : NAN;
      }
      uint16_t stored = 0;
      ir::store_bits(width, &stored, 0, bits);
      float converted = 0;
      ir::to_real({type, {1}}, {}, &stored, 0, 1, &converted);
      for (const float value : {converted, ir::decode_float(type, bits)}) {
        REQUIRE_EQ(std::signbit(value), bits >= sign);
        REQUIRE((std::isnan(expected) ? std::isnan(value) : std::abs(value) == expected));
      }
    }
  }
}

TEST_CASE("quantizing rounds ties away from zero, and saturates") {
  const ir::IntegerRange s8 = ir::integer_range(Type::kS8);
  CHECK_EQ(ir::quantize_one(1.25F, 0.5F, 3, s8), 6);
  CHECK_EQ(ir::quantize_one(-1.25F, 0.5F, 3, s8), 0);
  CHECK_EQ(ir::quantize_one(std::nextafter(0.5F, 0.0F), 1, 0, s8), 0);
  CHECK_EQ(ir::quantize_one(INFINITY, 1, -3, s8), 127);
  CHECK_EQ(ir::quantize_one(-1e30F, 1, 3, s8), -128);
  CHECK_EQ(ir::quantize_one(NAN, 1, 3, s8), 3);
  CHECK_EQ(ir::quantize_one(1e30F, 1, 0, ir::integer_range(Type::kS64)), INT64_MAX);
}

TEST_CASE("rescaling rounds twice, as TensorFlow Lite does") {
  using cpu::Multiplier;
  CHECK_EQ(Multiplier::of(0.3).mantissa, 1288490189);
  CHECK_EQ(Multiplier::of(0.3).exponent, -1);
  CHECK_EQ(Multiplier::of(0.25).rescale(5), 2);
  CHECK_EQ(Multiplier::of(0.25).rescale(-5), -1);
  CHECK_EQ(Multiplier::of(0.25).rescale(1), 1);
  CHECK_EQ(Multiplier::of(0.5).rescale(-1), 0);
  CHECK_EQ(Multiplier::of(1e-12).rescale(INT32_MAX), 0);
  CHECK_GT(Multiplier::of(1e12).rescale(1000), INT16_MAX);
}

}  // namespace
}  // namespace npu::test
