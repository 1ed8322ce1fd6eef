#include "ir/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cpu/ops/matmul/attention_problem.h"
#include "backends/cpu/ops/matmul/deep_tile.h"
#include "backends/cpu/ops/matmul/packed_matrix.h"
#include "base/arithmetic.h"
#include "ir/ops/elementwise.h"

namespace npu::cpu {
namespace {

using Problem = AttentionProblem;

void attend_row(const Problem& p, const StepContext& context, int64_t head, int64_t row,
                float* weights) {
  const auto [first, end] = p.keys_seen(context, head, row);
  float* query = weights + p.length;
  p.read_query(context, head, row, query);
  float largest = -INFINITY;
  for (int64_t place = first; place < end; ++place) {
    const float* key = context.in<float>(Problem::kKeys) + p.keys.at(head, place);
    float score = 0;
    for (int64_t k = 0; k < p.depth; ++k) {
      score += query[k] * key[k * p.keys.column_stride()];
    }
    score *= p.scale;
    if (p.cap != 0) score = p.cap * std::tanh(score / p.cap);
    if (const float* mask = context.in<float>(Problem::kMask)) {
      score += mask[p.mask.at(head, row) + place * p.mask.column_stride()];
    }
    largest = std::max(largest, weights[place] = score);
  }
  float total = 0;
  for (float& weight : std::span(weights + first, weights + end))
    total += weight = std::exp(weight - largest);
  const bool is_cleared = p.clears_nans && std::isnan(total);
  float* output = context.out<float>() + p.output.at(head, row);
  std::fill_n(output, p.width, 0.0F);
  for (int64_t place = first; place < end; ++place) {
    const float* value = context.in<float>(Problem::kValues) + p.values.at(head, place);
    const float weight = is_cleared ? 0 : weights[place] / total;
    for (int64_t k = 0; k < p.width; ++k) output[k] += weight * value[k * p.values.column_stride()];
  }
}

Step plan_attention_reference(const Problem& planned) {
  return {.kernel = "attention_reference",
          .macs = planned.macs(),
          .thread_scratch_bytes = (planned.length + planned.depth) * int64_t{sizeof(float)},
          .run = [planned](StepContext& context) {
            const Problem p = planned.in_run(context);
            const double cycles = 3.0 * static_cast<double>(p.length * (p.depth + p.width + 20));
            context.parallel(p.heads * p.rows, cycles,
                             [&](int64_t begin, int64_t end, int thread_index) {
                               for (int64_t item = begin; item < end; ++item) {
                                 attend_row(p, context, item / p.rows, item % p.rows,
                                            context.thread_scratch<float>(thread_index));
                               }
                             });
          }};
}

// A few rows of scores at a time stay in cache from the first product, through the softmax, to the
// second. For many rows, each thread packs a head's keys and values once. For the few of a
// decoder's step, they are read where they lie.
class FastAttention {
 public:
  FastAttention(const Problem& problem, const Microkernels& fast)
      : planned_(problem),
        fast_(fast),
        packs_(!can_read_in_place(problem)),
        rows_(packs_ ? std::min(problem.length <= kLongSequence ? kRows : kRows / 3, problem.rows)
                     : 1) {
    const auto after = [](int64_t start, int64_t floats) {
      return start + round_up(floats * int64_t{sizeof(float)}, kAlignment);
    };
    if (packs_) {
      keys_ = layout_for(fast, problem.depth, problem.length);
      values_ = layout_for(fast, problem.length, problem.width);
    }
    values_at_ = kAlignment + round_up(keys_.bytes(), kAlignment);
    queries_at_ = values_at_ + round_up(values_.bytes(), kAlignment);
    scores_at_ = after(queries_at_, rows_ * problem.depth);
    thread_bytes_ = after(scores_at_, 2 * rows_ * problem.length + problem.depth);
  }

  static bool suits(const Problem& p) {
    return p.depth > 0 && p.length > 0 && p.rows > 0 &&
           std::max(p.depth, p.length) <= INT32_MAX / kRows;
  }
  int64_t thread_bytes() const { return thread_bytes_; }

  void run(const StepContext& context) const {
    const Problem p = planned_.in_run(context);
    for (int thread_index = 0; thread_index < context.threads(); ++thread_index)
      *context.thread_scratch<Held>(thread_index) = {-1, -1};
    const int64_t blocks = ceil_div(p.rows, rows_);
    const double cycles =
        static_cast<double>((rows_ + (packs_ ? 8 : 2)) * p.length * (p.depth + p.width + 32)) / 24;
    context.parallel(p.heads * blocks, cycles, [&](int64_t begin, int64_t end, int thread_index) {
      std::byte* scratch = context.thread_scratch(thread_index);
      for (int64_t item = begin; item < end; ++item) {
        const int64_t head = item / blocks;
        const int64_t first_row = item % blocks * rows_;
        const int64_t rows = std::min(rows_, p.rows - first_row);
        scale_queries(p, context, head, first_row, rows,
                      reinterpret_cast<float*>(scratch + queries_at_));
        packs_ ? attend_packed(p, context, head, first_row, rows, scratch)
               : attend_in_place(p, context, head, first_row, scratch);
      }
    });
  }

 private:
  static constexpr int64_t kRows = 24;
  static constexpr int64_t kLongSequence = 4096;
  static constexpr int64_t kMostRowsInPlace = 4;

  // Where the keys and the values that a thread has packed came from.
  using Held = std::pair<int64_t, int64_t>;

  // A cache with room to spare may part rows that are neighbours here, so only their own elements
  // must be.
  static bool can_read_in_place(const Problem& p) {
    return p.rows <= kMostRowsInPlace && p.cache_axes[0][-1] + 1 == p.cache_axes[0].rank() &&
           p.cache_axes[1][-1] + 1 == p.cache_axes[1].rank() && p.values.column_stride() == 1;
  }

  static PackedMatrix layout_for(const Microkernels& fast, int64_t depth, int64_t columns) {
    const TileMicrokernels kernels = fast.float_linear.gemm;
    const auto time = [&](const TileMicrokernel& kernel) { return relative_time(kernel, columns); };
    return {*std::ranges::min_element(kernels.begin, kernels.end, {}, time), depth, columns};
  }

  void scale_queries(const Problem& p, const StepContext& context, int64_t head, int64_t first_row,
                     int64_t rows, float* to) const {
    for (int64_t row = 0; row < rows; ++row)
      p.read_query(context, head, first_row + row, to + row * p.depth);
    const float scale = p.cap != 0 ? p.scale / p.cap : p.scale;
    multiply_({rows * p.depth, {to, &scale}, {1, 0}, to}, ir::kNoActivation);
  }

  // Applies the cap and the mask to the scores of keys [first, end) of a row.
  void adjust(const Problem& p, const StepContext& context, int64_t head, int64_t row,
              Problem::KeyRange keys, float* scores) const {
    const auto combine = [&](ElementwiseMicrokernels::Binary binary, const float* other,
                             int64_t step) {
      binary({keys.end - keys.first, {scores, other}, {1, step}, scores}, ir::kNoActivation);
    };
    if (p.cap != 0) {
      const ir::Unary tanh{ir::UnaryFunction::kTanh};
      fast_.float_unary.choose(tanh.function)({keys.end - keys.first, {scores}, {1}, scores}, tanh);
      combine(multiply_, &p.cap, 0);
    }
    if (const float* mask = context.in<float>(Problem::kMask)) {
      const int64_t step = p.mask.column_stride();
      combine(add_, mask + p.mask.at(head, row) + keys.first * step, step);
    }
  }

  void weigh(const Problem& p, const float* scores, int64_t rows, int64_t length,
             float* weights) const {
    fast_.rows.softmax_f32(scores, rows, length, 1, SoftmaxForm::kAttentionWeights, weights);
    for (int64_t row = 0; row < rows && p.clears_nans; ++row) {
      if (std::isnan(weights[row * length])) std::fill_n(weights + row * length, length, 0.0F);
    }
  }

  void attend_in_place(const Problem& p, const StepContext& context, int64_t head, int64_t row,
                       std::byte* scratch) const {
    const Problem::KeyRange keys = p.keys_seen(context, head, row);
    const int64_t count = keys.end - keys.first;
    auto* scores = reinterpret_cast<float*>(scratch + scores_at_);
    fast_.rows.dot_f32(context.in<float>(Problem::kKeys) + p.keys.at(head, keys.first), count,
                       p.depth, p.keys.row_stride(),
                       reinterpret_cast<float*>(scratch + queries_at_), scores);
    adjust(p, context, head, row, keys, scores);
    weigh(p, scores, 1, count, scores + count);
    fast_.rows.weigh_rows_f32(context.in<float>(Problem::kValues) + p.values.at(head, keys.first),
                              count, p.width, p.values.row_stride(), scores + count,
                              context.out<float>() + p.output.at(head, row));
  }

  // Returns the end of the keys that any of these rows sees. A causal mask spares half of the work.
  static int64_t end_of_keys(const Problem& p, const StepContext& context, int64_t head,
                             int64_t first_row, int64_t rows) {
    const float* mask = context.in<float>(Problem::kMask);
    int64_t longest = 1;
    for (int64_t row = first_row + rows - 1; row >= first_row; --row) {
      int64_t end = p.keys_seen(context, head, row).end;
      if (mask != nullptr && end > longest) {
        const float* added = mask + p.mask.at(head, row);
        while (end > longest && added[(end - 1) * p.mask.column_stride()] == -INFINITY) --end;
      }
      longest = std::max(longest, end);
    }
    return longest;
  }

  void attend_packed(const Problem& p, const StepContext& context, int64_t head, int64_t first_row,
                     int64_t rows, std::byte* scratch) const {
    const PackedMatrix keys = keys_.over(scratch + kAlignment);
    const PackedMatrix values = values_.over(scratch + values_at_);
    const Held wanted{p.keys.at(head), p.values.at(head)};
    if (std::exchange(*reinterpret_cast<Held*>(scratch), wanted) != wanted) {
      keys.pack({context.in<float>(Problem::kKeys) + wanted.first, Element::kF32, 0, p.length,
                 p.keys.row_stride(), p.depth, p.keys.column_stride()});
      values.pack({context.in<float>(Problem::kValues) + wanted.second, Element::kF32, 0, p.width,
                   p.values.column_stride(), p.length, p.values.row_stride()});
    }
    // A sliding window spares the keys before it.
    const int64_t skipped =
        p.keys_seen(context, head, first_row).first / keys.kernel().columns * keys.kernel().columns;
    const int64_t end_key = std::max(end_of_keys(p, context, head, first_row, rows), skipped + 1);
    const int64_t length = end_key - skipped;
    int32_t query_offsets[kRows];
    int32_t score_offsets[kRows];
    int32_t output_offsets[kRows];
    for (int64_t row = 0; row < rows; ++row) {
      query_offsets[row] = static_cast<int32_t>(row * p.depth);
      score_offsets[row] = static_cast<int32_t>(row * length);
      output_offsets[row] = static_cast<int32_t>(row * p.output.row_stride());
    }
    auto* scores = reinterpret_cast<float*>(scratch + scores_at_);
    keys.part(0, p.depth, skipped, length)
        .multiply({.input = scratch + queries_at_,
                   .input_offsets = query_offsets,
                   .rows = rows,
                   .output = scores,
                   .output_offsets = score_offsets,
                   .epilogue = kUnclamped});
    for (int64_t row = 0; row < rows; ++row) {
      float* own = scores + row * length;
      adjust(p, context, head, first_row + row, {skipped, end_key}, own);
      const auto [first, end] = p.keys_seen(context, head, first_row + row);
      std::fill(own, own + std::min(first - skipped, length), -INFINITY);
      std::fill(own + std::min(end - skipped, length), own + length, -INFINITY);
    }
    float* weights = scores + rows * length;
    weigh(p, scores, rows, length, weights);
    values.part(skipped, length, 0, p.width)
        .multiply({.input = weights,
                   .input_offsets = score_offsets,
                   .rows = rows,
                   .output = context.out<float>() + p.output.at(head, first_row),
                   .output_offsets = output_offsets,
                   .epilogue = kUnclamped});
    if (context.in(Problem::kStarts) == nullptr) return;
    // A value that a row cannot see has a weight of 0, which still spoils the row if it is not
    // finite.
    for (int64_t row = first_row; row < first_row + rows; ++row) {
      const float* result = context.out<float>() + p.output.at(head, row);
      float squares = 0;
      fast_.rows.dot_f32(result, 1, p.width, p.width, result, &squares);
      if (std::isnan(squares)) attend_row(p, context, head, row, scores);
    }
  }

  const Problem planned_;
  const Microkernels& fast_;
  const ElementwiseMicrokernels::Binary add_ =
      fast_.elementwise.binary(ir::BinaryFunction::kAdd, ir::Type::kF32);
  const ElementwiseMicrokernels::Binary multiply_ =
      fast_.elementwise.binary(ir::BinaryFunction::kMultiply, ir::Type::kF32);
  const bool packs_;
  const int64_t rows_;
  PackedMatrix keys_;
  PackedMatrix values_;
  // A thread's scratch memory has what it holds, the packed keys, and then these.
  int64_t values_at_;
  int64_t queries_at_;
  int64_t scores_at_;
  int64_t thread_bytes_;
};

class AttentionKernel final : public Kernel {
 public:
  explicit AttentionKernel(const Microkernels* fast) : fast_(fast) {}

  Step plan(const ir::Operands& operands) const override {
    const Problem problem(operands);
    if (fast_ == nullptr || !FastAttention::suits(problem))
      return plan_attention_reference(problem);
    const FastAttention attention(problem, *fast_);
    return {.kernel = name_,
            .macs = problem.macs(),
            .thread_scratch_bytes = attention.thread_bytes(),
            .run = [attention](StepContext& context) { attention.run(context); }};
  }

  bool takes_extent(size_t input, int /*axis*/) const override {
    return input == Problem::kKeys || input == Problem::kValues;
  }

 private:
  const Microkernels* const fast_;
  const std::string name_ = fast_ != nullptr ? cat("attention_f32_", fast_->isa) : "";
};

}  // namespace

KernelRows attention_kernels() {
  return {
      {&ir::kAttention, [](const ir::Operands&, const Target& target) -> std::unique_ptr<Kernel> {
         return std::make_unique<AttentionKernel>(target.fast);
       }}};
}

}  // namespace npu::cpu
