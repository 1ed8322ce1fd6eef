#include "ir/ops/normalize.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "backends/cpu/ops/elementwise/fixed_point_math.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "base/arithmetic.h"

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
  const auto run = [=](StepContext& context) {
    const auto* in = context.in<float>(0);
    const auto cycles = static_cast<double>(8 * std::min(options.radius, length) + 60);
    context.parallel(elements, cycles, [&](int64_t at, int64_t end, int) {
      for (; at < end; ++at) {
        const int64_t channel = at % length;
        const int64_t last = at + std::min(options.radius, length - 1 - channel);
        float sum = 0;
        for (int64_t near = at - std::min(options.radius, channel); near <= last; ++near) {
          sum += in[near] * in[near];
        }
        const double base = options.bias + options.alpha * sum;
        context.out<float>()[at] = in[at] * static_cast<float>(std::pow(base, -options.beta));
      }
    });
  };
  return named({.run = run}, operands);
}

// The mean of `count` cells that are `stride` apart, and their squared differences from it.
struct Spread {
  double mean = 0;
  double squares = 0;
};

Spread spread_of(const float* cells, int64_t count, int64_t stride, bool centres = true) {
  Spread spread;
  for (int64_t at = 0; at < count && centres; ++at) spread.mean += cells[at * stride];
  spread.mean /= static_cast<double>(count);
  for (int64_t at = 0; at < count; ++at) {
    spread.squares += std::pow(cells[at * stride] - spread.mean, 2);
  }
  return spread;
}

void normalize_reference(const float* input, int64_t rows, int64_t length,
                         const RowNormalization& how, float* output) {
  for (int64_t row = 0; row < rows; ++row, input += length, output += length) {
    const Spread spread = spread_of(input, length, 1, how.centres);
    const double deviation = std::sqrt(spread.squares / static_cast<double>(length) + how.epsilon);
    for (int64_t at = 0; at < length; ++at) {
      const auto normal = static_cast<float>((input[at] - spread.mean) / deviation);
      output[at] = normal * (how.scale != nullptr ? how.scale[at] : 1) +
                   (how.bias != nullptr ? how.bias[at] : 0);
    }
  }
}

Step plan_layer_normalize(const ir::Operands& operands, const Target& target) {
  const auto options = operands.attributes<ir::LayerNormalize>();
  const ir::Shape& shape = operands.in[0].shape;
  const Lines rows = Lines::of(shape, shape.rank() - 1, shape.rank());
  const auto normalize =
      target.fast != nullptr ? target.fast->rows.normalize_f32 : normalize_reference;
  const double cycles = (target.fast != nullptr ? 0.6 : 15) * static_cast<double>(rows.length) + 60;
  const auto run = [=](StepContext& context) {
    const RowNormalization how{context.in<float>(1), context.in<float>(2), options.epsilon,
                               options.centres};
    context.parallel(rows.outer, cycles, [&](int64_t row, int64_t end, int) {
      const int64_t start = row * rows.length;
      normalize(context.in<float>(0) + start, end - row, rows.length, how,
                context.out<float>() + start);
    });
  };
  return named({.run = run}, operands, target.fast);
}

void column_moments_reference(const float* input, int64_t rows, int64_t length, float* moments) {
  for (int64_t column = 0; column < length; ++column) {
    const Spread spread = spread_of(input + column, rows, length);
    moments[column] = static_cast<float>(spread.mean);
    moments[length + column] = static_cast<float>(spread.squares);
  }
}

void scale_columns_reference(const float* input, int64_t rows, int64_t length, const float* terms,
                             float* output) {
  for (int64_t at = 0; at < rows * length; ++at) {
    const float* term = terms + at % length;
    output[at] = (input[at] - term[0]) * term[length] + term[2 * length];
  }
}

// Measures each channel over blocks of cells, merges those into groups, and then scales the blocks.
class GroupNormalizer {
 public:
  GroupNormalizer(const ir::Operands& operands, const Microkernels* fast)
      : options_(operands.attributes<ir::GroupNormalize>()),
        cells_(Lines::of(operands.in[0].shape, 1, operands.in[0].shape.rank() - 1)),
        channels_(cells_.inner),
        fast_(fast) {
    if (options_.groups == 0) options_.groups = channels_;
    // Cells of a few channels are joined, to fill the vectors.
    for (; cells_.inner < kLeastColumns && cells_.length % 2 == 0 && cells_.length > 0;
         cells_.length /= 2)
      cells_.inner *= 2;
    blocks_ = ceil_div(cells_.length, kBlockCells);
  }

  int64_t scratch_bytes() const {
    return cells_.count() * (3 + 2 * blocks_) * int64_t{sizeof(float)};
  }

  void operator()(StepContext& context) const {
    const auto measure =
        fast_ != nullptr ? fast_->rows.column_moments_f32 : column_moments_reference;
    const auto scale = fast_ != nullptr ? fast_->rows.scale_columns_f32 : scale_columns_reference;
    const auto* in = context.in<float>(0);
    for_each_block(context, [&](int64_t sample, int64_t block, int64_t start) {
      measure(in + start, cells_in(block), cells_.inner, moments(context, sample, block));
    });
    const int64_t groups = options_.groups;
    const int64_t group_width = cells_.inner / groups;
    const auto cycles = static_cast<double>(10 * blocks_ * group_width + 80);
    context.parallel(cells_.outer * groups, cycles, [&](int64_t item, int64_t end, int) {
      for (; item < end; ++item) merge_group(context, item / groups, item % groups);
    });
    for_each_block(context, [&](int64_t sample, int64_t block, int64_t start) {
      scale(in + start, cells_in(block), cells_.inner, terms(context, sample),
            context.out<float>() + start);
    });
  }

 private:
  static constexpr int64_t kBlockCells = 128;
  static constexpr int64_t kLeastColumns = 32;

  int64_t cells_in(int64_t block) const {
    return std::min(kBlockCells, cells_.length - block * kBlockCells);
  }
  float* terms(const StepContext& context, int64_t sample) const {
    return context.scratch<float>() + sample * (3 + 2 * blocks_) * cells_.inner;
  }
  float* moments(const StepContext& context, int64_t sample, int64_t block) const {
    return terms(context, sample) + (3 + 2 * block) * cells_.inner;
  }

  template <class Body>
  void for_each_block(const StepContext& context, const Body& body) const {
    const double cycles =
        (fast_ != nullptr ? 0.4 : 10) * static_cast<double>(cells_in(0) * (cells_.inner + 8));
    context.parallel(cells_.outer * blocks_, cycles, [&](int64_t item, int64_t end, int) {
      for (; item < end; ++item) {
        const int64_t sample = item / blocks_;
        const int64_t block = item % blocks_;
        body(sample, block, (sample * cells_.length + block * kBlockCells) * cells_.inner);
      }
    });
  }

  void merge_group(const StepContext& context, int64_t sample, int64_t group) const {
    const int64_t columns = cells_.inner;
    const int64_t width = channels_ / options_.groups;
    const auto for_each_column = [&](const auto& visit) {
      for (int64_t first = 0; first < columns; first += channels_) {
        for (int64_t channel = group * width; channel < (group + 1) * width; ++channel)
          visit(channel, first + channel);
      }
    };
    const double origin = moments(context, sample, 0)[group * width];
    double sum = 0;
    double squares = 0;
    for (int64_t block = 0; block < blocks_; ++block) {
      const float* means = moments(context, sample, block);
      const auto weight = static_cast<double>(cells_in(block));
      for_each_column([&](int64_t /*channel*/, int64_t column) {
        const double difference = means[column] - origin;
        sum += weight * difference;
        squares += means[columns + column] + weight * difference * difference;
      });
    }
    const int64_t cells = cells_.length * columns / options_.groups;
    const auto count = static_cast<double>(cells);
    const double variance = std::max(squares - sum * sum / count, 0.0) / count;
    const auto factor = static_cast<float>(1 / std::sqrt(variance + options_.epsilon));
    const auto* scale = context.in<float>(1);
    const auto* bias = context.in<float>(2);
    for_each_column([&](int64_t channel, int64_t column) {
      float* term = terms(context, sample) + column;
      term[0] = static_cast<float>(origin + sum / count);
      term[columns] = scale != nullptr ? factor * scale[channel] : factor;
      term[2 * columns] = bias != nullptr ? bias[channel] : 0;
    });
  }

  ir::GroupNormalize options_;
  Lines cells_;
  int64_t channels_;
  int64_t blocks_;
  const Microkernels* fast_;
};

Step plan_group_normalize(const ir::Operands& operands, const Target& target) {
  const GroupNormalizer normalizer(operands, target.fast);
  return named({.scratch_bytes = normalizer.scratch_bytes(), .run = normalizer}, operands,
               target.fast);
}

}  // namespace

KernelRows normalize_kernels() {
  return {
      {&ir::kL2Normalize, plain<plan_l2_normalize>},
      {&ir::kLocalResponseNormalize, plain<plan_local_response>},
      {&ir::kLayerNormalize, plain<plan_layer_normalize>},
      {&ir::kGroupNormalize, plain<plan_group_normalize>},
  };
}

}  // namespace npu::cpu
