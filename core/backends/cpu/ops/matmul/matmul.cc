#include <algorithm>
#include <utility>
#include <vector>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/conv/packing.h"
#include "backends/cpu/ops/matmul/packed_matrix.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

using Kind = Arithmetic::Kind;

// A block of B, packed, stays in the second-level cache while all the rows of A pass by it.
constexpr int64_t kBlockBytes = 576 << 10;
// Each block of the depth is a pass over the output, and a few rows this long still fit the
// first-level cache.
constexpr int64_t kMostFloatDepth = 768;
// Bounds the time between two looks at a stop request.
constexpr int64_t kMostRows = 96;
// A block of B that is no larger takes so little time for a row that setting a tile up would be
// most of it, so its tiles take more rows.
constexpr int64_t kSmallBlockBytes = 4 << 10;
constexpr int64_t kMostSmallRows = 384;

// A thread's scratch memory opens with the block of B that it holds.
struct alignas(kAlignment) Held {
  int64_t block;
};

// Returns null unless both operands are bytes, and the CPU multiplies any bytes exactly.
const TileMicrokernel* int8_kernel(const Microkernels& fast, const Arithmetic& arithmetic,
                                   const Products& shape) {
  const bool takes_bytes = ir::is_8_bit_integer(arithmetic.input_type) &&
                           ir::is_8_bit_integer(arithmetic.weight_type) &&
                           shape.a_depth_stride == 1 && !fast.int8_linear.saturates;
  return takes_bytes ? quickest_int8_kernel(fast.int8_linear, shape.columns, 1, shape.depth)
                     : nullptr;
}

// B is packed a block at a time by each thread that needs it, so threads never wait on each other.
// Float accumulators go through the output from one block of the depth to the next. Integer ones
// cannot, so their blocks take the whole depth.
class BlockedProducts {
 public:
  BlockedProducts(const ir::Operands& operands, const Target& target)
      : fast_(*target.fast),
        threads_(target.threads),
        arithmetic_(operands),
        shape_(operands),
        is_float_(arithmetic_.kind == Kind::kFloat),
        int8_(int8_kernel(fast_, arithmetic_, shape_)),
        kernel_(int8_ != nullptr
                    ? *int8_
                    : choose_microkernel(fast_, arithmetic_, {.columns = shape_.columns})),
        weight_zero_point_(int8_ != nullptr ? signed_weight_zero_point(operands) : 0) {
    depth_ =
        is_float_ ? ceil_div(shape_.depth, ceil_div(shape_.depth, kMostFloatDepth)) : shape_.depth;
    panel_bytes_ = packed_block_bytes(kernel_, depth_);
    const int64_t panels = ceil_div(shape_.columns, kernel_.columns);
    column_blocks_ = ceil_div(panels, std::max<int64_t>(kBlockBytes / panel_bytes_, 1));
    // Threads are better off with blocks of their own, which are then packed once.
    if (shape_.batch.elements() < threads_)
      column_blocks_ = std::min(round_up(column_blocks_, threads_), panels);
    panels_ = ceil_div(panels, column_blocks_);
    column_blocks_ = ceil_div(panels, panels_);
    rows_ = std::min<int64_t>(
        shape_.rows, kernel_.rows * std::clamp<int64_t>((kMostRows << 9) / depth_ / kernel_.rows, 1,
                                                        kMostRows / kernel_.rows / 2));
    is_small_ = panels_ * panel_bytes_ <= kSmallBlockBytes;
    if (is_small_) {
      rows_ = std::clamp(round_up(shape_.rows / threads_ / 4, kernel_.rows), rows_,
                         std::max(kMostSmallRows / panels_ / kernel_.rows * kernel_.rows, rows_));
    }
    row_blocks_ = ceil_div(shape_.rows, rows_);

    is_staged_ = !is_float_ || shape_.a_depth_stride != 1;
    for (int64_t row = 0; row < rows_; ++row) {
      input_offsets_.push_back(static_cast<int32_t>(row * (is_staged_ ? depth_ : shape_.depth)));
      output_offsets_.push_back(static_cast<int32_t>(row * shape_.columns));
    }
  }

  std::string name() const { return cat(kernel_.name, "_", fast_.isa); }
  int64_t thread_bytes() const {
    return staged_offset() +
           (is_staged_ ? (rows_ * depth_ + kInputSlack) * staged_bytes(arithmetic_) : 0);
  }

  void run(const StepContext& context) const {
    const int64_t items = shape_.batch.elements() * column_blocks_ * row_blocks_;
    const double cycles = static_cast<double>((rows_ + 4) * panels_) * row_cycles(kernel_, depth_);
    for (int64_t k = 0; k < shape_.depth; k += depth_) {
      for (int thread_index = 0; thread_index < threads_; ++thread_index)
        context.thread_scratch<Held>(thread_index)->block = -1;
      context.parallel(items, cycles, [&](int64_t begin, int64_t end, int thread_index) {
        for (int64_t item = begin; item < end; ++item)
          run_item(context, item, k, context.thread_scratch(thread_index));
      });
      context.check_stop();
    }
  }

 private:
  int64_t channels_offset() const {
    return int64_t{sizeof(Held)} +
           round_up(PackedMatrix(kernel_, depth_, panels_ * kernel_.columns).bytes(), kAlignment);
  }
  int64_t staged_offset() const {
    return channels_offset() + round_up(panels_ * kernel_.channel_bytes, kAlignment);
  }

  // Packs the block of B that starts at depth `k` and at `first_column`, and its channel constants.
  void pack(const StepContext& context, const PackedMatrix& block, int64_t member, int64_t k,
            int64_t first_column, std::byte* packed_channels) const {
    const int64_t first =
        shape_.b_start(member) + first_column * shape_.b_column_stride + k * shape_.b_depth_stride;
    block.pack({context.in(1) + first * ir::byte_width(arithmetic_.weight_type),
                to_element(arithmetic_.weight_type), arithmetic_.weights.zero_point(),
                block.columns(), shape_.b_column_stride, block.depth(), shape_.b_depth_stride});
    const bool adds_bias = k == 0 && arithmetic_.bias_type != ir::Type::kNone;
    for (int64_t panel = 0; panel < block.panels(); ++panel) {
      pack_channels(kernel_, arithmetic_, epilogue_.kind, adds_bias ? context.in(2) : nullptr,
                    first_column + panel * kernel_.columns, block.columns_of(panel),
                    packed_channels + panel * kernel_.channel_bytes);
      if (int8_ != nullptr) block.sum_columns(panel);
    }
  }

  void stage(const std::byte* a, int64_t rows, int64_t depth, std::byte* to) const {
    if (int8_ != nullptr) {
      return flips_signs(fast_.int8_linear, arithmetic_.input_type)
                 ? fast_.int8_linear.flip_signs(a, rows * depth, to)
                 : copy_bytes(to, a, rows * depth);
    }
    if (shape_.a_depth_stride == 1) {
      return fast_.int16_linear.centre(a, to_element(arithmetic_.input_type),
                                       arithmetic_.input_zero_point, rows * depth,
                                       reinterpret_cast<int16_t*>(to));
    }
    ir::dispatch<float, int8_t, uint8_t, int16_t>(arithmetic_.input_type, [&]<class T>() {
      using Staged = std::conditional_t<std::is_floating_point_v<T>, float, int16_t>;
      for (int64_t k = 0; k < depth; ++k) {
        const T* column = reinterpret_cast<const T*>(a) + k * shape_.a_depth_stride;
        for (int64_t row = 0; row < rows; ++row) {
          reinterpret_cast<Staged*>(to)[row * depth_ + k] =
              static_cast<Staged>(column[row] - arithmetic_.input_zero_point);
        }
      }
    });
  }

  void run_item(const StepContext& context, int64_t item, int64_t k, std::byte* scratch) const {
    const int64_t block = item / row_blocks_;
    const int64_t member = block / column_blocks_;
    const int64_t first_column = block % column_blocks_ * panels_ * kernel_.columns;
    const int64_t end_column = std::min(first_column + panels_ * kernel_.columns, shape_.columns);
    const int64_t first_row = item % row_blocks_ * rows_;
    const int64_t rows = std::min(rows_, shape_.rows - first_row);
    const PackedMatrix b =
        PackedMatrix(kernel_, std::min(depth_, shape_.depth - k), end_column - first_column)
            .over(scratch + sizeof(Held));
    Tile tile{.channels = scratch + channels_offset(), .epilogue = epilogue_};
    if (int8_ != nullptr) {
      tile.input_zero_point =
          int8_zero_point(fast_.int8_linear, arithmetic_.input_type, arithmetic_.input_zero_point);
    }
    if (k + depth_ < shape_.depth) {
      tile.epilogue.real_min = ir::kNoActivation.min;
      tile.epilogue.real_max = ir::kNoActivation.max;
    }
    if (std::exchange(reinterpret_cast<Held*>(scratch)->block, block) != block) {
      pack(context, b, member, k, first_column, scratch + channels_offset());
    }
    const int64_t a_first =
        shape_.a_start(member) + first_row * shape_.a_row_stride + k * shape_.a_depth_stride;
    tile.input = context.in(0) + a_first * ir::byte_width(arithmetic_.input_type);
    if (is_staged_) {
      stage(static_cast<const std::byte*>(tile.input), rows, b.depth(), scratch + staged_offset());
      tile.input = scratch + staged_offset();
    }

    const int64_t output_bytes = ir::byte_width(arithmetic_.output_type);
    tile.output =
        context.out() +
        ((member * shape_.rows + first_row) * shape_.columns + first_column) * output_bytes;
    tile.addend = k > 0 ? static_cast<const float*>(tile.output) : nullptr;
    // A few rows of A stay in the first-level cache while the panels stream past.
    const int64_t few = b.panels() == 1 || is_small_ ? rows : kernel_.rows;
    for (int64_t row = 0; row < rows; row += few) {
      tile.rows = std::min(few, rows - row);
      tile.input_offsets = &input_offsets_[row];
      tile.output_offsets = &output_offsets_[row];
      uint32_t terms[kMostSmallRows];
      if (weight_zero_point_ != 0) {
        fast_.int8_linear.find_row_terms(b.as_one_run(tile), weight_zero_point_, terms);
        tile.row_terms = terms;
      }
      b.multiply(tile, output_bytes);
    }
  }

  const Microkernels& fast_;
  const int threads_;
  const Arithmetic arithmetic_;
  const Epilogue epilogue_ = make_epilogue(arithmetic_);
  const Products shape_;
  const bool is_float_;
  // It is null unless the kernel multiplies bytes.
  const TileMicrokernel* const int8_;
  const TileMicrokernel& kernel_;
  // This zero point is left in the packed weights, and row terms make up for it.
  const int32_t weight_zero_point_;
  bool is_staged_;
  bool is_small_;
  // These are the size of a block, and how many blocks there are.
  int64_t depth_;
  int64_t panels_;
  int64_t rows_;
  int64_t column_blocks_;
  int64_t row_blocks_;
  int64_t panel_bytes_;
  std::vector<int32_t> input_offsets_;
  std::vector<int32_t> output_offsets_;
};

// When one operand is a vector, a GEMM would pack the other to use each element once, or fill one
// column of its tiles. So the matrix is read where it lies.
Step plan_vector_products(const Products& shape, const Microkernels& fast) {
  const bool is_a_matrix = shape.columns == 1;
  const bool lies_along_depth = (is_a_matrix ? shape.a_depth_stride : shape.b_depth_stride) == 1;
  const int64_t results = shape.rows * shape.columns;
  const auto multiply = [=, &rows = fast.rows](const float* matrix, const float* vector,
                                               int64_t first, int64_t count, float* out) {
    lies_along_depth
        ? rows.dot_f32(matrix + first * shape.depth, count, shape.depth, shape.depth, vector,
                       out + first)
        : rows.weigh_rows_f32(matrix + first, shape.depth, count, results, vector, out + first);
  };
  // Threads share the results in blocks that fill whole vectors.
  const int64_t block = lies_along_depth ? 1 : 64;
  const double cycles = static_cast<double>(block) * (1 + static_cast<double>(shape.depth) / 8);
  const auto run = [=](StepContext& context) {
    parallel_rows(context, shape.batch.elements(), ceil_div(results, block), cycles,
                  [&](int64_t member, int64_t first, int64_t end) {
                    const float* a = context.in<float>(0) + shape.a_start(member);
                    const float* b = context.in<float>(1) + shape.b_start(member);
                    multiply(is_a_matrix ? a : b, is_a_matrix ? b : a, first * block,
                             std::min(end * block, results) - first * block,
                             context.out<float>() + member * results);
                  });
  };
  return {.kernel = cat("gemv_f32_", fast.isa), .macs = shape.macs(), .run = run};
}

}  // namespace

Step plan_products(const ir::Operands& operands, const Target& target) {
  const Products shape(operands);
  const int64_t macs = shape.macs();
  const bool is_wide =
      operands.in[0].type == ir::Type::kS16 && !ir::integer_product(*operands.node);
  if (macs == 0 || is_wide || Arithmetic(operands).kind == Kind::kDynamic) {
    return plan_linear_reference(operands, target);
  }
  if (is_op(operands, ir::kMatMul) && Arithmetic(operands).kind == Kind::kFloat &&
      std::min(shape.rows, shape.columns) == 1) {
    return plan_vector_products(shape, *target.fast);
  }
  const BlockedProducts products(operands, target);
  return {.kernel = products.name(),
          .macs = macs,
          .thread_scratch_bytes = products.thread_bytes(),
          .run = [products](StepContext& context) { products.run(context); }};
}

}  // namespace npu::cpu
