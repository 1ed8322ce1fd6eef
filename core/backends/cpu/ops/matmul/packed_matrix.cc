#include "backends/cpu/ops/matmul/packed_matrix.h"

#include <tuple>

#include "backends/cpu/engine/weight_cache.h"
#include "backends/cpu/ops/matmul/deep_tile.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

constexpr int32_t kOnlyRun = 0;
// Copying one of these is quicker than clearing a Tile, which matters to a small recurrent layer.
constexpr Tile kFloatTile{.channels = kNoBias, .epilogue = kUnclamped};
constexpr Tile kIntegerTile{.channels = kNoBias, .epilogue = {EpilogueKind::kAccumulators}};

int64_t element_bytes(Element element) {
  return element == Element::kF32 ? 4 : element == Element::kS16 ? 2 : 1;
}

// The reference microkernel has panels of one column, and neither a bias nor an epilogue.
template <class Input, class Weight, class Accumulator>
constexpr TileMicrokernel kReferenceGemm{
    .name = "gemm_reference",
    .rows = 1,
    .columns = 1,
    .depth_multiple = 1,
    .weight_bytes = sizeof(Weight),
    .pack_weights =
        [](const WeightBlock& block, void* packed) {
          for (int64_t k = 0; k < block.depth; ++k) {
            static_cast<Weight*>(packed)[k] =
                static_cast<const Weight*>(block.data)[k * block.depth_stride];
          }
        },
    .run =
        [](const Tile& tile) {
          for (int64_t row = 0; row < tile.rows; ++row) {
            const Input* input = static_cast<const Input*>(tile.input) + tile.input_offsets[row];
            Accumulator sum = 0;
            for (int64_t k = 0; k < tile.run_length; ++k) {
              sum += input[k] * static_cast<const Weight*>(tile.weights)[k];
            }
            static_cast<Accumulator*>(tile.output)[tile.output_offsets[row]] = sum;
          }
        }};

}  // namespace

PackedMatrix::PackedMatrix(const TileMicrokernel& kernel, int64_t depth, int64_t columns)
    : kernel_(&kernel),
      depth_(depth),
      columns_(columns),
      panels_(ceil_div(columns, kernel.columns)),
      panel_bytes_(packed_block_bytes(kernel, depth)),
      bytes_(kernel.takes_bytes ? layout().unspilled_bytes() : panels_ * panel_bytes_) {}

const TileMicrokernel& PackedMatrix::kernel_for_few_rows(const Microkernels* fast, Element weights,
                                                         int64_t columns) {
  const bool is_float = weights == Element::kF32;
  if (fast == nullptr) {
    return is_float ? kReferenceGemm<float, float, float>
                    : kReferenceGemm<int16_t, int8_t, uint32_t>;
  }
  // One row waits for the latency of its multiply-adds, so a wide panel costs what a narrow one
  // does.
  const TileMicrokernels list = is_float ? fast->float_linear.gemm : fast->int16_linear.gemm;
  return *std::ranges::min_element(list.begin, list.end, {}, [&](const TileMicrokernel& kernel) {
    return std::tuple(kernel.weight_bytes, ceil_div(columns, kernel.columns), kernel.columns);
  });
}

PackedMatrix PackedMatrix::over(ir::Constant memory) const {
  PackedMatrix placed = *this;
  placed.memory_ = std::move(memory);
  return placed;
}

PackedMatrix PackedMatrix::part(int64_t first_k, int64_t depth, int64_t first_column,
                                int64_t columns) const {
  const int64_t offset = first_column / kernel_->columns * panel_bytes_ +
                         first_k * kernel_->columns * int64_t{sizeof(float)};
  PackedMatrix part = over(memory_.slice(offset, memory_.size() - offset));
  part.depth_ = depth;
  part.columns_ = columns;
  part.panels_ = ceil_div(columns, kernel_->columns);
  return part;
}

PackedMatrix PackedMatrix::packed_from(std::span<const ir::Constant> parts, Element element,
                                       WeightCache& cache) const {
  WeightCache::Layout layout{kernel_->name, {static_cast<int64_t>(element), depth_, columns_}};
  return over(cache.pack(parts, std::move(layout), [&] {
    ir::Constant whole = parts[0];
    if (parts.size() > 1) {
      whole = Buffer::zeros(columns_ * depth_ * element_bytes(element));
      for (int64_t part = 0; part < std::ssize(parts); ++part) {
        copy_bytes(whole.data() + part * parts[part].size(), parts[part].data(),
                   parts[part].size());
      }
    }
    Buffer packed(bytes());
    over(packed.data()).pack({whole.data(), element, 0, columns_, depth_, depth_, 1});
    return packed;
  }));
}

void PackedMatrix::pack(const WeightBlock& whole, int64_t first, int64_t end) const {
  const int64_t step = kernel_->columns * whole.column_stride * element_bytes(whole.element);
  WeightBlock block = whole;
  for (int64_t index = first; index < std::min(end, panels_); ++index) {
    block.data = static_cast<const std::byte*>(whole.data) + index * step;
    block.columns = columns_of(index);
    kernel_->pack_weights(block, panel(index));
  }
}

Tile PackedMatrix::as_one_run(Tile tile) const {
  tile.run_offsets = &kOnlyRun;
  tile.runs = 1;
  tile.run_length = depth_;
  return tile;
}

void PackedMatrix::run_panel(Tile& tile, int64_t index) const {
  tile = as_one_run(tile);
  tile.weights = panel(index);
  tile.columns = columns_of(index);
  if (kernel_->takes_bytes) tile.spills = layout().spills_of(memory_.data(), index);
  kernel_->run(tile);
}

void PackedMatrix::multiply(Tile tile, int64_t output_element_bytes) const {
  const auto* channels = static_cast<const std::byte*>(tile.channels);
  auto* output = static_cast<std::byte*>(tile.output);
  const float* addend = tile.addend;
  tile.channels = kNoBias;
  for (int64_t index = 0; index < panels_; ++index) {
    const int64_t column = index * kernel_->columns;
    tile.output = output + column * output_element_bytes;
    if (channels != nullptr) tile.channels = channels + index * kernel_->channel_bytes;
    if (addend != nullptr) tile.addend = addend + column;
    run_panel(tile, index);
  }
}

void PackedMatrix::multiply(const StepContext& context, const void* inputs, int64_t rows,
                            void* accumulators) const {
  if (rows == 0) return;
  // This is a multiple of the rows of most microkernels.
  constexpr int64_t kMostTileRows = 24;
  const bool is_huge = std::max(depth_, columns_) > INT32_MAX / kMostTileRows;
  const int64_t tile_rows = is_huge ? 1 : std::min(rows, kMostTileRows);
  int32_t input_offsets[kMostTileRows];
  int32_t output_offsets[kMostTileRows];
  for (int64_t row = 0; row < tile_rows; ++row) {
    input_offsets[row] = static_cast<int32_t>(row * depth_);
    output_offsets[row] = static_cast<int32_t>(row * columns_);
  }
  const bool is_float = kernel_->weight_bytes == sizeof(float);
  const Tile* blank = is_float ? &kFloatTile : &kIntegerTile;
  const int64_t tiles = rows == tile_rows ? 1 : ceil_div(rows, tile_rows);
  const double cycles = static_cast<double>(tile_rows + 1) * row_cycles(*kernel_, depth_);
  context.parallel(panels_ * tiles, cycles, [&](int64_t begin, int64_t end, int) {
    Tile tile = *blank;
    tile.input_offsets = input_offsets;
    tile.output_offsets = output_offsets;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t index = tiles == 1 ? item : item / tiles;
      const int64_t row = (item - index * tiles) * tile_rows;
      tile.input = static_cast<const std::byte*>(inputs) + row * depth_ * (is_float ? 4 : 2);
      tile.rows = std::min(tile_rows, rows - row);
      tile.output = static_cast<int32_t*>(accumulators) + row * columns_ + index * kernel_->columns;
      run_panel(tile, index);
    }
  });
}

}  // namespace npu::cpu
