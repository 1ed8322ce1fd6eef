#include "ir/ops/normalize.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "backends/cpu/fixed_point_math.h"
#include "backends/cpu/ops/fold.h"

namespace npu::cpu {
namespace {

void l2_normalize_f32(const float* in, float* out, int64_t length) {
  constexpr float kLeastNorm = 1e-6F;
  double sum = 0;
  for (int64_t at = 0; at < length; ++at) sum += double{in[at]} * in[at];
  const float norm = std::max(static_cast<float>(std::sqrt(sum)), kLeastNorm);
  for (int64_t at = 0; at < length; ++at) out[at] = in[at] / norm;
}

template <class T>
Step plan_l2_normalize_8(const ir::Operands& operands) {
  const int32_t input_zero = operands.in[0].zero_point();
  const int32_t output_zero = operands.out[0].zero_point();
  return plan_rows<T, T>(operands, 8, [=](const T* in, T* out, int64_t length) {
    int64_t sum = 0;
    for (int64_t at = 0; at < length; ++at) {
      const int64_t value = in[at] - input_zero;
      sum += value * value;
    }
    // The output counts in 128ths. TFLite brings those in before rounding for u8, and after for s8.
    Multiplier multiplier = fixed_inverse_root(sum);
    const int32_t factor = std::is_signed_v<T> ? 1 : 128;
    multiplier.exponent += std::is_signed_v<T> ? 7 : 0;
    for (int64_t at = 0; at < length; ++at) {
      const int64_t share = saturate<8>(multiplier.rescale((in[at] - input_zero) * factor));
      out[at] = static_cast<T>(share + output_zero);
    }
  });
}

Step plan_l2_normalize(const ir::Operands& operands, const Target& /*target*/) {
  const ir::Type type = operands.in[0].type;
  return named(type == ir::Type::kF32  ? plan_rows<float, float>(operands, 6, &l2_normalize_f32)
               : type == ir::Type::kS8 ? plan_l2_normalize_8<int8_t>(operands)
                                       : plan_l2_normalize_8<uint8_t>(operands),
               operands);
}

Step plan_local_response(const ir::Operands& operands, const Target& /*target*/) {
  const auto options = operands.attributes<ir::LocalResponse>();
  const int64_t elements = operands.in[0].elements();
  const int64_t length = operands.in[0].shape[-1];
  const auto run = [=](Frame& frame) {
    const auto* in = frame.in<float>(0);
    const auto cycles = static_cast<double>(8 * std::min(options.radius, length) + 60);
    frame.parallel(elements, cycles, [&](int64_t at, int64_t end, int) {
      for (; at < end; ++at) {
        const int64_t channel = at % length;
        const int64_t last = at + std::min(options.radius, length - 1 - channel);
        float sum = 0;
        for (int64_t near = at - std::min(options.radius, channel); near <= last; ++near) {
          sum += in[near] * in[near];
        }
        frame.out<float>()[at] =
            in[at] * std::pow(options.bias + options.alpha * sum, -options.beta);
      }
    });
  };
  return named({.run = run}, operands);
}

}  // namespace

KernelRows normalize_kernels() {
  return {
      {&ir::kL2Normalize, plain<plan_l2_normalize>},
      {&ir::kLocalResponseNormalize, plain<plan_local_response>},
  };
}

}  // namespace npu::cpu
