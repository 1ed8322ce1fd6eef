#include "ir/ops/random.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "backends/cpu/engine/kernel.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

// The C library's logarithm differs between machines, and plain arithmetic does not.
double portable_log(double x) {
  int exponent = 0;
  const double mantissa = std::frexp(x, &exponent);
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int odd = 19; odd >= 1; odd -= 2) series = series * ratio * ratio + 2.0 / odd;
  return series * ratio + exponent * std::numbers::ln2;
}

// Marsaglia's polar method, which needs no cosine.
std::pair<float, float> normal_pair(uint64_t bits) {
  for (;; bits = random_bits(bits, 0)) {
    const double x = static_cast<int32_t>(bits >> 32) * 0x1p-31;
    const double y = static_cast<int32_t>(bits) * 0x1p-31;
    const double radius = x * x + y * y;
    if (radius >= 1 || radius == 0) continue;
    const double factor = std::sqrt(-2 * portable_log(radius) / radius);
    return {static_cast<float>(x * factor), static_cast<float>(y * factor)};
  }
}

std::pair<float, float> uniform_pair(uint64_t bits) {
  const auto fraction = [](uint64_t some) {
    return static_cast<float>(static_cast<int32_t>(some & 0xFFFFFF)) * 0x1p-24F;
  };
  return {fraction(bits >> 32), fraction(bits)};
}

Step plan_random(const ir::Operands& operands, const Target& /*target*/) {
  const auto& random = operands.attributes<ir::Random>();
  std::optional<uint64_t> seed;
  if (random.seed) seed = std::bit_cast<uint32_t>(*random.seed);
  return {.kernel = "random",
          .run = [seed, is_normal = random.is_normal,
                  count = operands.out[0].elements()](StepContext& context) {
            const uint64_t key = context.control().random_keys.take(seed);
            auto* draws = context.out<float>();
            context.parallel(ceil_div(count, 2), is_normal ? 80 : 8,
                             [&](int64_t pair, int64_t end, int /*thread_index*/) {
                               for (; pair < end; ++pair) {
                                 const uint64_t bits = random_bits(key, pair);
                                 const auto [first, second] =
                                     is_normal ? normal_pair(bits) : uniform_pair(bits);
                                 draws[2 * pair] = first;
                                 if (2 * pair + 1 < count) draws[2 * pair + 1] = second;
                               }
                             });
          }};
}

}  // namespace

KernelRows random_kernels() { return {{&ir::kRandom, plain<plan_random>}}; }

}  // namespace npu::cpu
