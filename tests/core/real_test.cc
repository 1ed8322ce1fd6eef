#include "ir/real.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "backends/cpu/fixed_point.h"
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

TEST_CASE("the shortcut for f16 gives what the general decoding does") {
  std::vector<uint16_t> halves(1 << 16);
  std::iota(halves.begin(), halves.end(), 0);
  std::vector<float> reals(halves.size());
  ir::to_real({Type::kF16, {1 << 16}}, {}, halves.data(), 0, 1 << 16, reals.data());
  for (const uint16_t bits : halves) {
    const float expected = ir::decode_float(Type::kF16, bits);
    const bool is_same = std::bit_cast<uint32_t>(reals[bits]) == std::bit_cast<uint32_t>(expected);
    REQUIRE((std::isnan(expected) ? std::isnan(reals[bits]) : is_same));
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
