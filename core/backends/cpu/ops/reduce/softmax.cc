#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <span>

#include "backends/cpu/ops/elementwise/fixed_point_math.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "ir/ops/normalize.h"

namespace npu::cpu {
namespace {

using ir::Type;

void softmax_f32(const float* in, float* out, int64_t length, float beta) {
  const float largest = *std::max_element(in, in + length);
  double sum = 0;
  for (int64_t at = 0; at < length; ++at) sum += out[at] = std::exp((in[at] - largest) * beta);
  for (int64_t at = 0; at < length; ++at) out[at] /= static_cast<float>(sum);
}

void log_softmax_f32(const float* in, float* out, int64_t length) {
  const float* top = std::max_element(in, in + length);
  const float largest = *top;
  // The largest's own 1 would swallow the small terms.
  double rest = 0;
  for (const float* at = in; at < in + length; ++at)
    rest += at == top ? std::expm1(*at - largest) : std::exp(*at - largest);
  const auto log_sum = static_cast<float>(std::log1p(rest));
  for (int64_t at = 0; at < length; ++at) out[at] = in[at] - largest - log_sum;
}

// An 8-bit input has so many fraction bits once it is rescaled.
constexpr int kLogitPoint = 26;

// The natural logarithm of a sum of at least 1, with kLogitPoint fraction bits.
int64_t fixed_log(int64_t sum) {
  constexpr auto times = multiply_fractions<32>;
  constexpr int64_t kFourthRootOfHalf = 1805811301;
  constexpr int64_t kLogOf2 = 1488522236;
  const int excess = std::max(floor_log2(sum) - 30, 0);
  sum >>= excess;

  // Split off an odd number of quarter octaves, leaving `rest` between the root of 1/2 and 1.
  const int octave = floor_log2(sum);
  const int lower_octave = floor_log2(times(sum, kRootOfHalf));
  const int64_t rest = std::min(saturate<32>(2 * times(sum << (30 - octave), kRootOfHalf)),
                                saturate<32>(sum << (30 - lower_octave)));
  const int64_t quarters =
      std::max(4 * octave + 1, 4 * lower_octave + 3) + 4 * (excess - kSoftmaxSumPoint);

  // A rational function about the middle of that range, with the weights that TFLite gives it.
  const int64_t mean = (rest + kFourthRootOfHalf + 1) / 2;
  const int64_t offset = 2 * (rest - kFourthRootOfHalf);
  const int64_t square = times(offset, offset);
  const int64_t above = times(offset, rest) + times(times(offset, square), 117049297);
  const int64_t below =
      times(mean, 1057819769 + offset + times(square, 127690142)) + times(offset, 638450708);
  const int64_t reciprocal = saturate<32>(2 * fixed_half_reciprocal<32>(below));
  return 2 * (times(quarters << (kLogitPoint - 3), kLogOf2) +
              times(shift_ties_away(above, 32 - kLogitPoint), reciprocal));
}

// An 8-bit element lies at most 255 steps below its row's largest, so its exponential is one of
// 256.
class ByteSoftmax final : public Kernel {
 public:
  ByteSoftmax(const ir::Operands& operands, const Target& target, float beta, bool is_log)
      : fast_(target.fast), is_log_(is_log) {
    const double ratio = std::ldexp(double{beta} * operands.in[0].scale(), kLogitPoint);
    const Multiplier multiplier = Multiplier::of(std::min<double>(ratio, INT32_MAX));
    const int64_t reach = (int64_t{31} << kLogitPoint) >> std::max(multiplier.exponent, 0);
    for (int32_t steps = 0; steps < 256; ++steps) {
      const bool counts = steps <= reach;
      logits_[steps] = counts ? multiplier.rescale(-steps) : INT32_MIN;
      powers_[steps] =
          counts ? static_cast<int32_t>(fixed_exp<32>(logits_[steps], kLogitPoint)) : 0;
      terms_[steps] = static_cast<int32_t>(shift_ties_away(powers_[steps], 31 - kSoftmaxSumPoint));
    }
  }

  Step plan(const ir::Operands& operands) const override {
    const uint8_t flip = sign_flip(operands.in[0].type);
    const auto lowest = ir::integer_range(operands.out[0].type).min;
    if (fast_ != nullptr && !is_log_ && operands.out[0].type != Type::kS16 &&
        operands.in[0].shape[-1] <= kLongestByteSoftmax) {
      ByteSoftmaxTable table{.is_input_signed = flip != 0, .lowest = static_cast<int32_t>(lowest)};
      std::ranges::reverse_copy(powers_, table.powers);
      return named(plan_fast(operands.in[0].shape, table), operands, fast_);
    }
    Step step = operands.out[0].type == Type::kS16 ? plan_for<uint16_t>(operands, flip, lowest)
                                                   : plan_for<uint8_t>(operands, flip, lowest);
    step.kernel = cat(operands.node->op->name, "_", operands.in[0].type, "_table");
    return step;
  }

 private:
  Step plan_fast(const ir::Shape& shape, const ByteSoftmaxTable& table) const {
    const Lines rows = Lines::of(shape, shape.rank() - 1, shape.rank());
    return {.run = [=, softmax = fast_->rows.softmax_8](StepContext& context) {
      const auto cycles = static_cast<double>(2 * rows.length + 15);
      context.parallel(rows.outer, cycles, [&](int64_t row, int64_t end, int) {
        const int64_t start = row * rows.length;
        softmax(context.in<uint8_t>(0) + start, end - row, rows.length, table,
                context.out<uint8_t>() + start);
      });
    }};
  }

  template <class Out>
  Step plan_for(const ir::Operands& operands, uint8_t flip, int64_t lowest) const {
    return plan_rows<uint8_t, Out>(operands, 6,
                                   [=, this](const uint8_t* in, Out* out, int64_t length) {
                                     run_row(in, out, length, flip, lowest);
                                   });
  }

  // Results count up from the output type's `lowest`.
  template <class Out>
  void run_row(const uint8_t* in, Out* out, int64_t length, uint8_t flip, int64_t lowest) const {
    constexpr int64_t kHighest = std::numeric_limits<Out>::max();
    int largest = 0;
    for (int64_t at = 0; at < length; ++at) largest = std::max(largest, in[at] ^ flip);
    const auto steps = [=](int64_t at) { return largest - (in[at] ^ flip); };
    int64_t sum = 0;
    for (int64_t at = 0; at < length; ++at) sum += terms_[steps(at)];

    if (is_log_) {
      const int64_t log_sum = fixed_log(sum);
      for (int64_t at = 0; at < length; ++at) {
        const int64_t sixteenths = shift_ties_away(logits_[steps(at)] - log_sum, kLogitPoint - 4);
        out[at] =
            static_cast<Out>(lowest + std::clamp<int64_t>(kHighest + sixteenths, 0, kHighest));
      }
      return;
    }
    const int octave = floor_log2(sum);
    const int64_t fraction = ((sum << (62 - octave)) >> 31) - (int64_t{1} << 31);
    const int64_t reciprocal = saturate<32>(2 * fixed_half_reciprocal<32>(fraction));
    const int shift = octave + 31 - kSoftmaxSumPoint - std::numeric_limits<Out>::digits;
    const int64_t half = int64_t{1} << (shift - 1);
    for (int64_t at = 0; at < length; ++at) {
      const int64_t share = shift_ties_up(reciprocal * powers_[steps(at)], 31);
      out[at] = static_cast<Out>(lowest + std::min((share + half) >> shift, kHighest));
    }
  }

  const Microkernels* fast_;
  bool is_log_;
  // These are indexed by the steps below a row's largest. They hold the real difference, its
  // exponential, and that as it is summed.
  std::array<int32_t, 256> logits_{};
  std::array<int32_t, 256> powers_{};
  std::array<int32_t, 256> terms_{};
};

// A function on [0, 1] as 512 straight pieces, each shifted to halve its error at the middle.
class Curve {
 public:
  explicit Curve(double (*function)(double)) {
    const auto exact = [&](double knot) { return 32768 * function(knot / kPieces); };
    for (int knot = 0; knot <= kPieces; ++knot) {
      const double value = std::round(exact(knot));
      const double error =
          std::round((value + exact(knot + 1)) / 2) - std::round(exact(knot + 0.5));
      const double shift = knot < kPieces ? std::round(error / 2) : 0;
      knots_[knot] = static_cast<int16_t>(saturate<16>(std::llround(value - shift)));
    }
  }

  // Returns the function's value at position / 65536.
  int64_t at(int64_t position) const {
    position = std::clamp<int64_t>(position, 0, UINT16_MAX);
    const int64_t knot = position / 128;
    return knots_[knot] + shift_ties_up((knots_[knot + 1] - knots_[knot]) * (position % 128), 7);
  }

 private:
  static constexpr int kPieces = 512;
  std::array<int16_t, kPieces + 1> knots_{};
};

Step plan_softmax_s16(const ir::Operands& operands, float beta) {
  static const Curve kExp([](double t) { return std::exp(10 * t - 10); });
  static const Curve kReciprocal([](double t) { return 1 / (1 + t); });
  const Multiplier multiplier = Multiplier::of(operands.in[0].scale() * beta / (10.0 / 65535));
  return plan_rows<int16_t, int16_t>(
      operands, 15, [=](const int16_t* in, int16_t* out, int64_t length) {
        const int16_t largest = *std::max_element(in, in + length);
        int64_t sum = 0;
        for (int64_t at = 0; at < length; ++at) {
          const int64_t logit = multiplier.rescale(in[at] - largest);
          sum += out[at] = static_cast<int16_t>(kExp.at(UINT16_MAX + logit));
        }
        const int octave = floor_log2(sum);
        const int64_t reciprocal = kReciprocal.at(shift_ties_up(sum << 16, octave) - 65536);
        for (int64_t at = 0; at < length; ++at) {
          out[at] = static_cast<int16_t>(saturate<16>(shift_ties_up(out[at] * reciprocal, octave)));
        }
      });
}

Step plan_fast_softmax(const ir::Operands& operands, const Microkernels& fast, float beta,
                       SoftmaxForm form) {
  const ir::Shape& shape = operands.in[0].shape;
  const Lines rows = Lines::of(shape, shape.rank() - 1, shape.rank());
  const auto run = [=, softmax = fast.rows.softmax_f32](StepContext& context) {
    const auto cycles = static_cast<double>(2 * rows.length + 30);
    context.parallel(rows.outer, cycles, [&](int64_t row, int64_t end, int) {
      const int64_t start = row * rows.length;
      softmax(context.in<float>(0) + start, end - row, rows.length, beta, form,
              context.out<float>() + start);
    });
  };
  return named({.run = run}, operands, &fast);
}

Step plan_softmax(const ir::Operands& operands, const Target& target) {
  const float beta = operands.attributes<ir::Softmax>().beta;
  if (operands.in[0].type == Type::kS16) return named(plan_softmax_s16(operands, beta), operands);
  if (target.fast != nullptr && beta >= 0) {
    return plan_fast_softmax(operands, *target.fast, beta, SoftmaxForm::kProbabilities);
  }
  const auto row = [=](const float* in, float* out, int64_t length) {
    softmax_f32(in, out, length, beta);
  };
  return named(plan_rows<float, float>(operands, 25, row), operands);
}

Step plan_log_softmax(const ir::Operands& operands, const Target& target) {
  if (target.fast != nullptr) {
    return plan_fast_softmax(operands, *target.fast, 1, SoftmaxForm::kLogarithms);
  }
  return named(plan_rows<float, float>(operands, 25, &log_softmax_f32), operands);
}

std::unique_ptr<Kernel> make_softmax(const ir::Operands& operands, const Target& target) {
  if (!ir::is_8_bit_integer(operands.in[0].type)) return make_plain_kernel(plan_softmax, target);
  return std::make_unique<ByteSoftmax>(operands, target, operands.attributes<ir::Softmax>().beta,
                                       false);
}

std::unique_ptr<Kernel> make_log_softmax(const ir::Operands& operands, const Target& target) {
  if (operands.in[0].type == Type::kF32) return make_plain_kernel(plan_log_softmax, target);
  return std::make_unique<ByteSoftmax>(operands, target, 1.0F, true);
}

}  // namespace

KernelRows softmax_kernels() {
  return {{&ir::kSoftmax, make_softmax}, {&ir::kLogSoftmax, make_log_softmax}};
}

}  // namespace npu::cpu
