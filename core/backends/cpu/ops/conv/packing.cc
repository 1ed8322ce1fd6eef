#include "backends/cpu/ops/conv/packing.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

using Kind = Arithmetic::Kind;

EpilogueKind choose_epilogue(const Arithmetic& arithmetic) {
  switch (arithmetic.kind) {
    case Kind::kFloat:
      return EpilogueKind::kFloat;
    case Kind::kDynamic:
      return arithmetic.output_type == ir::Type::kF32 ? EpilogueKind::kScaledToFloat
                                                      : EpilogueKind::kAccumulators;
    case Kind::kScaled:
      return arithmetic.output_type == ir::Type::kF32 ? EpilogueKind::kScaledToFloat
                                                      : EpilogueKind::kInt8TiesToEven;
    case Kind::kAccumulators:
      return EpilogueKind::kAccumulators;
    case Kind::kRescaledWide:
      return EpilogueKind::kInt16Wide;
    case Kind::kRescaled:
      break;
  }
  if (arithmetic.output_type == ir::Type::kS16) return EpilogueKind::kInt16;
  const auto is_large = [](Multiplier ratio) { return ratio.mantissa != 0 && ratio.exponent >= 0; };
  if (std::ranges::any_of(arithmetic.multipliers, is_large)) return EpilogueKind::kInt8;
  const bool hides_negatives = arithmetic.output_range.min >= arithmetic.output_zero_point;
  return hides_negatives ? EpilogueKind::kInt8Rectified : EpilogueKind::kInt8Signed;
}

}  // namespace

Element to_element(ir::Type type) {
  if (type == ir::Type::kF32) return Element::kF32;
  if (type == ir::Type::kS16) return Element::kS16;
  return type == ir::Type::kU8 ? Element::kU8 : Element::kS8;
}

int64_t staged_bytes(const Arithmetic& arithmetic) {
  return arithmetic.kind == Kind::kFloat ? sizeof(float) : sizeof(int16_t);
}

Epilogue make_epilogue(const Arithmetic& arithmetic) {
  const int32_t zero_point = arithmetic.output_zero_point;
  return {choose_epilogue(arithmetic),
          arithmetic.activation.min,
          arithmetic.activation.max,
          static_cast<int16_t>(arithmetic.output_range.min - zero_point),
          static_cast<int16_t>(arithmetic.output_range.max - zero_point),
          static_cast<int16_t>(zero_point)};
}

void describe_channels(const Arithmetic& arithmetic, const void* bias, int64_t first, int64_t count,
                       ChannelConstants* channels) {
  for (int64_t index = first; index < first + count; ++index) {
    ChannelConstants& channel =
        channels[index - first] = {.real_scale = arithmetic.weights.scale(index)};
    if (!arithmetic.multipliers.empty()) {
      channel.mantissa = arithmetic.multiplier(index).mantissa;
      channel.exponent = arithmetic.multiplier(index).exponent;
    }
    if (bias == nullptr) continue;
    if (arithmetic.bias_type == ir::Type::kF32) {
      channel.real_bias = static_cast<const float*>(bias)[index];
    } else {
      channel.bias = ir::integer_at(arithmetic.bias_type, bias, index);
    }
  }
}

void pack_channels(const TileMicrokernel& kernel, const Arithmetic& arithmetic, EpilogueKind kind,
                   const void* bias, int64_t first, int64_t count, std::byte* packed) {
  ChannelConstants channels[kMostColumns];
  describe_channels(arithmetic, bias, first, count, channels);
  kernel.pack_channels(channels, count, kind, packed);
}

const TileMicrokernel& choose_microkernel(const Microkernels& fast, const Arithmetic& arithmetic,
                                          KernelWishes wishes) {
  const TileMicrokernels list = arithmetic.kind == Kind::kFloat ? fast.float_linear.gemm
                                : wishes.is_depthwise           ? fast.int16_linear.depthwise
                                                                : fast.int16_linear.gemm;
  const auto cost = [&](const TileMicrokernel& kernel) {
    if (kernel.is_for_one_row && !wishes.has_one_row) return 1e300;
    const double time = relative_time(kernel, wishes.columns);
    if (kernel.weight_bytes > 1) return time;
    return wishes.wants_narrow_weights ? time / 1.5 : 1e300;
  };
  return *std::min_element(list.begin, list.end,
                           [&](const auto& a, const auto& b) { return cost(a) < cost(b); });
}

const TileMicrokernel* quickest_int8_kernel(const Int8LinearMicrokernels& int8, int64_t columns,
                                            int64_t runs, int64_t run_length, bool has_one_row) {
  const TileMicrokernel* best =
      std::ranges::min_element(int8.gemm.begin, int8.gemm.end, {}, [&](const auto& kernel) {
        const bool suits =
            runs * run_length >= kernel.least_depth && (has_one_row || !kernel.is_for_one_row);
        return suits ? relative_time(kernel, columns, run_length) : 1e300;
      });
  return best == int8.gemm.end ? nullptr : best;
}

double relative_time(const TileMicrokernel& kernel, int64_t columns, int64_t run_length) {
  return static_cast<double>(round_up(columns, kernel.columns)) *
         static_cast<double>(round_up(run_length, kernel.depth_multiple)) / kernel.speed;
}

int64_t packed_block_bytes(const TileMicrokernel& kernel, int64_t depth) {
  return round_up(depth, kernel.depth_multiple) * kernel.columns * kernel.weight_bytes;
}

double row_cycles(const TileMicrokernel& kernel, int64_t depth) {
  return 10 + static_cast<double>(depth) * std::max(kernel.columns / 32.0, 0.6);
}

}  // namespace npu::cpu
