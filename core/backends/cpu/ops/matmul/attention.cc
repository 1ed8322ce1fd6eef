#include "ir/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cpu/ops/matmul/deep_tile.h"
#include "backends/cpu/ops/matmul/packed_matrix.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

// Matrices within a tensor, one for each head. A stride is 0 along an axis that broadcasts.
class HeadMatrices {
 public:
  HeadMatrices() = default;
  HeadMatrices(const ir::Shape& sizes, const ir::Shape& strides, const ir::Shape& result)
      : heads_(result.slice(0, result.rank() - 2)), strides_(result) {
    for (int axis = -result.rank(); axis < 0; ++axis) {
      strides_[axis] = axis >= -sizes.rank() && sizes[axis] != 1 ? strides[axis] : 0;
    }
  }

  int64_t row_stride() const { return strides_[-2]; }
  int64_t column_stride() const { return strides_[-1]; }
  int64_t at(int64_t head, int64_t row = 0) const {
    int64_t offset = row * row_stride();
    for (int axis = heads_.rank() - 1; axis >= 0; head /= heads_[axis--]) {
      offset += head % heads_[axis] * strides_[axis];
    }
    return offset;
  }

 private:
  ir::Shape heads_;
  ir::Shape strides_;
};

struct AttentionProblem {
  explicit AttentionProblem(const ir::Operands& operands) {
    const auto& attention = operands.attributes<ir::Attention>();
    const ir::AttentionShapes shapes(operands);
    const auto matrices = [&](const ir::Shape& stored, std::span<const int64_t> axes) {
      return HeadMatrices(ir::permuted(stored, axes), ir::permuted(stored.strides(), axes),
                          shapes.result);
    };
    queries = matrices(operands.in[0].shape, attention.query_axes);
    keys = matrices(operands.in[1].shape, attention.key_axes);
    values = matrices(operands.in[2].shape, attention.value_axes);
    if (const ir::Value& given = operands.in[3]; given.is_present()) {
      mask = {given.shape, given.shape.strides(), shapes.result};
    }
    const ir::Shape written = operands.out[0].shape.strides();
    ir::Shape strides = written;
    for (int axis = 0; axis < written.rank(); ++axis) {
      strides[static_cast<int>(attention.output_axes[axis])] = written[axis];
    }
    output = {shapes.result, strides, shapes.result};
    heads = shapes.result.elements(0, shapes.result.rank() - 2);
    rows = shapes.result[-2];
    width = shapes.result[-1];
    length = shapes.values[-2];
    depth = shapes.queries[-1];
    scale = attention.scale;
    clears_nans = attention.clears_nans;
  }

  int64_t macs() const { return heads * rows * length * (depth + width); }

  HeadMatrices queries;
  HeadMatrices keys;
  HeadMatrices values;
  HeadMatrices mask;
  HeadMatrices output;
  int64_t heads;
  // Queries are rows by depth, keys length by depth, and values length by width.
  int64_t rows;
  int64_t depth;
  int64_t length;
  int64_t width;
  float scale;
  bool clears_nans;
};

void attend_row(const AttentionProblem& p, const StepContext& context, int64_t head, int64_t row,
                float* weights) {
  const float* query = context.in<float>(0) + p.queries.at(head, row);
  float largest = -INFINITY;
  for (int64_t place = 0; place < p.length; ++place) {
    const float* key = context.in<float>(1) + p.keys.at(head, place);
    float score = 0;
    for (int64_t k = 0; k < p.depth; ++k) {
      score += query[k * p.queries.column_stride()] * key[k * p.keys.column_stride()];
    }
    score *= p.scale;
    if (const float* mask = context.in<float>(3)) {
      score += mask[p.mask.at(head, row) + place * p.mask.column_stride()];
    }
    largest = std::max(largest, weights[place] = score);
  }
  float total = 0;
  for (float& weight : std::span(weights, p.length)) total += weight = std::exp(weight - largest);
  const bool is_cleared = p.clears_nans && std::isnan(total);
  float* output = context.out<float>() + p.output.at(head, row);
  std::fill_n(output, p.width, 0.0F);
  for (int64_t place = 0; place < p.length; ++place) {
    const float* value = context.in<float>(2) + p.values.at(head, place);
    const float weight = is_cleared ? 0 : weights[place] / total;
    for (int64_t k = 0; k < p.width; ++k) output[k] += weight * value[k * p.values.column_stride()];
  }
}

Step plan_attention_reference(const AttentionProblem& p) {
  return {.kernel = "attention_reference",
          .macs = p.macs(),
          .thread_scratch_bytes = p.length * int64_t{sizeof(float)},
          .run = [p](StepContext& context) {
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

// A head's keys and values are packed once by each thread that works on it. A few rows of scores at
// a time then stay in cache from the first product, through the softmax, to the second.
class TiledAttention {
 public:
  TiledAttention(const AttentionProblem& problem, const Microkernels& fast)
      : p_(problem),
        fast_(fast),

        keys_(layout_for(fast, p_.depth, p_.length)),
        values_(layout_for(fast, p_.length, p_.width)),
        rows_(std::min(p_.length <= kLongSequence ? kRows : kRows / 3, p_.rows)),
        blocks_(ceil_div(p_.rows, rows_)) {
    for (int64_t row = 0; row < rows_; ++row) {
      query_offsets_[row] = static_cast<int32_t>(row * p_.depth);
      score_offsets_[row] = static_cast<int32_t>(row * p_.length);
      output_offsets_[row] = static_cast<int32_t>(row * p_.output.row_stride());
    }
    const auto after = [](int64_t start, int64_t floats) {
      return start + round_up(floats * int64_t{sizeof(float)}, kAlignment);
    };
    values_at_ = kAlignment + round_up(keys_.bytes(), kAlignment);
    queries_at_ = values_at_ + round_up(values_.bytes(), kAlignment);
    scores_at_ = after(queries_at_, rows_ * p_.depth);
    thread_bytes_ = after(scores_at_, 2 * rows_ * p_.length);
  }

  static bool suits(const AttentionProblem& p) {
    return p.depth > 0 && p.length > 0 && p.rows > 0 &&
           std::max(p.depth, p.length) <= INT32_MAX / kRows;
  }
  int64_t thread_bytes() const { return thread_bytes_; }

  void run(const StepContext& context) const {
    for (int thread_index = 0; thread_index < context.threads(); ++thread_index)
      *context.thread_scratch<int64_t>(thread_index) = -1;
    const double cycles =
        static_cast<double>((rows_ + 8) * p_.length * (p_.depth + p_.width + 32)) / 24;
    context.parallel(p_.heads * blocks_, cycles, [&](int64_t begin, int64_t end, int thread_index) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t head = item / blocks_;
        std::byte* scratch = context.thread_scratch(thread_index);
        if (std::exchange(*context.thread_scratch<int64_t>(thread_index), head) != head) {
          pack(context, head, scratch);
        }
        attend(context, head, item % blocks_ * rows_, scratch);
      }
    });
  }

 private:
  static constexpr int64_t kRows = 24;
  static constexpr int64_t kLongSequence = 4096;

  static PackedMatrix layout_for(const Microkernels& fast, int64_t depth, int64_t columns) {
    const TileMicrokernels kernels = fast.float_linear.gemm;
    const auto time = [&](const TileMicrokernel& kernel) { return relative_time(kernel, columns); };
    return {*std::ranges::min_element(kernels.begin, kernels.end, {}, time), depth, columns};
  }

  PackedMatrix keys_in(std::byte* scratch) const { return keys_.over(scratch + kAlignment); }
  PackedMatrix values_in(std::byte* scratch) const { return values_.over(scratch + values_at_); }

  void pack(const StepContext& context, int64_t head, std::byte* scratch) const {
    keys_in(scratch).pack({context.in<float>(1) + p_.keys.at(head), Element::kF32, 0, p_.length,
                           p_.keys.row_stride(), p_.depth, p_.keys.column_stride()});
    values_in(scratch).pack({context.in<float>(2) + p_.values.at(head), Element::kF32, 0, p_.width,
                             p_.values.column_stride(), p_.length, p_.values.row_stride()});
  }

  void attend(const StepContext& context, int64_t head, int64_t first_row,
              std::byte* scratch) const {
    const int64_t rows = std::min(rows_, p_.rows - first_row);
    auto* queries = reinterpret_cast<float*>(scratch + queries_at_);
    auto* scores = reinterpret_cast<float*>(scratch + scores_at_);
    const float* query = context.in<float>(0) + p_.queries.at(head, first_row);
    const float* mask = context.in<float>(3);
    if (mask != nullptr) mask += p_.mask.at(head, first_row);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t k = 0; k < p_.depth; ++k) {
        queries[row * p_.depth + k] =
            query[row * p_.queries.row_stride() + k * p_.queries.column_stride()] * p_.scale;
      }
      if (mask == nullptr) continue;
      const float* added = mask + row * p_.mask.row_stride();
      if (p_.mask.column_stride() == 0) {
        std::fill_n(scores + row * p_.length, p_.length, *added);
      } else {
        std::copy_n(added, p_.length, scores + row * p_.length);
      }
    }
    keys_in(scratch).multiply({.input = queries,
                               .input_offsets = query_offsets_,
                               .rows = rows,
                               .output = scores,
                               .output_offsets = score_offsets_,
                               .epilogue = kUnclamped,
                               .addend = mask != nullptr ? scores : nullptr});
    float* weights = scores + rows_ * p_.length;
    fast_.rows.softmax_f32(scores, rows, p_.length, 1, SoftmaxForm::kAttentionWeights, weights);
    for (int64_t row = 0; row < rows && p_.clears_nans; ++row) {
      if (std::isnan(weights[row * p_.length])) {
        std::fill_n(weights + row * p_.length, p_.length, 0.0F);
      }
    }
    values_in(scratch).multiply({.input = weights,
                                 .input_offsets = score_offsets_,
                                 .rows = rows,
                                 .output = context.out<float>() + p_.output.at(head, first_row),
                                 .output_offsets = output_offsets_,
                                 .epilogue = kUnclamped});
  }

  const AttentionProblem p_;
  const Microkernels& fast_;

  const PackedMatrix keys_;
  const PackedMatrix values_;
  const int64_t rows_;
  const int64_t blocks_;
  int32_t query_offsets_[kRows] = {};
  int32_t score_offsets_[kRows] = {};
  int32_t output_offsets_[kRows] = {};
  // A thread's scratch memory has the head that it holds, the packed keys, and then these.
  int64_t values_at_;
  int64_t queries_at_;
  int64_t scores_at_;
  int64_t thread_bytes_;
};

Step plan_attention(const ir::Operands& operands, const Target& target) {
  const AttentionProblem problem(operands);
  if (target.fast == nullptr || !TiledAttention::suits(problem)) {
    return plan_attention_reference(problem);
  }
  const TiledAttention tiled(problem, *target.fast);
  return {.kernel = cat("attention_f32_", target.fast->isa),
          .macs = problem.macs(),
          .thread_scratch_bytes = tiled.thread_bytes(),
          .run = [tiled](StepContext& context) { tiled.run(context); }};
}

}  // namespace

KernelRows attention_kernels() { return {{&ir::kAttention, plain<plan_attention>}}; }

}  // namespace npu::cpu
