#include "backends/cpu/ops/conv/tiling.h"

#include <algorithm>

#include "backends/cpu/ops/winograd/winograd_choice.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

// A tile's input and output take about so much, so that they stay in the first-level cache.
constexpr int64_t kTileBytes = 32 << 10;
// Every tile reads all the weights. Where they outgrow a cache, a larger tile reads them less
// often.
constexpr int64_t kLargestTileBytes = 256 << 10;
// This bounds the time of one call of the microkernel, and so the wait for a cancel.
constexpr int64_t kMostTileDepth = 1 << 19;
constexpr int64_t kMostStagedElements = 1 << 24;

// The size of the fewest equal parts that are at most `most` long.
int64_t even_part(int64_t whole, int64_t most) { return ceil_div(whole, ceil_div(whole, most)); }

}  // namespace

Tiling::Tiling(const Pass& pass_to_tile, const Filter& filter, const TileMicrokernel& kernel,
               int64_t panels, int threads)
    : pass(pass_to_tile) {
  const bool has_patches = filter.form().winograd != nullptr;
  has_patches ? choose_patches(filter, panels, threads)
              : choose_size(filter, kernel, panels, threads);
  row_stride_ =
      pass.is_staged ? pass.columns.span(columns_) * pass.channels : pass.input_row_stride;
  const int64_t pixel_stride = pass.is_staged ? pass.channels : pass.input_pixel_stride;
  run_offsets_ = pass.planes() > 1
                     ? filter.run_offsets(pass.plane_columns * plane_elements(), plane_elements())
                     : filter.run_offsets(pass.rows.dilation * row_stride_,
                                          pass.columns.dilation * pixel_stride);

  const std::array widths{columns_, rows_ > 1 ? pass.columns.output % columns_ : 0};
  for (size_t edge = 0; edge < widths.size(); ++edge) {
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t column = 0; column < widths[edge]; ++column) {
        offsets_[edge].input.push_back(
            static_cast<int32_t>(has_patches ? (row * widths[edge] + column) * patches_.patch_stride
                                             : row * pass.rows.stride * row_stride_ +
                                                   column * pass.columns.stride * pixel_stride));
        offsets_[edge].output.push_back(
            static_cast<int32_t>(row * pass.output_row_stride + column * pass.output_pixel_stride));
      }
    }
  }
}

void Tiling::choose_size(const Filter& filter, const TileMicrokernel& kernel, int64_t panels,
                         int threads) {
  const int64_t pixel_bytes = pass.output_pixel_bytes + pass.planes() * pass.rows.stride *
                                                            pass.columns.stride * pass.channels *
                                                            pass.element_bytes;
  const int64_t budget =
      std::clamp(filter.panel_bytes() * panels * 2, kTileBytes, kLargestTileBytes);
  int64_t pixels = std::max<int64_t>(budget / pixel_bytes, 48);

  // Threads that share a tile each stage it, so they are better off with tiles of their own.
  const int64_t all_pixels = pass.batch * pass.rows.output * pass.columns.output;
  const bool splits_by_pixels = threads > 1 && all_pixels >= int64_t{32} * threads;
  if (splits_by_pixels) pixels = std::min(pixels, ceil_div(all_pixels, threads));
  pixels = std::max<int64_t>(pixels, kernel.rows);

  // Neighbouring tiles both stage the rows that their windows share; keep that to a fraction.
  const int64_t shared_rows = std::max<int64_t>(pass.rows.span(1) - pass.rows.stride, 0);
  const int64_t least_rows =
      std::clamp<int64_t>(pass.is_staged ? 3 * shared_rows / pass.rows.stride : 1, 1, 64);
  rows_ = even_part(pass.rows.output, std::max(pixels / pass.columns.output, least_rows));
  if (splits_by_pixels) {
    rows_ = ceil_div(pass.rows.output,
                     round_up(ceil_div(pass.rows.output, rows_), pass.batch > 1 ? 1 : threads));
  }
  const int64_t width = std::max(pixels / rows_, std::min<int64_t>(pass.columns.span(1) * 4, 64));
  columns_ = std::min(round_up(even_part(pass.columns.output, width + width / 2), kernel.rows),
                      pass.columns.output);
  const int64_t most_pixels =
      std::max<int64_t>(kMostTileDepth / (filter.runs() * filter.run_length()), kernel.rows);
  while (this->pixels() > most_pixels ||
         (staged_elements() > kMostStagedElements && this->pixels() > 1)) {
    int64_t& longer = rows_ > columns_ ? rows_ : columns_;
    longer = ceil_div(longer, 2);
  }
}

void Tiling::choose_patches(const Filter& filter, int64_t panels, int threads) {
  const ExactWinogradMicrokernel& winograd = *filter.form().winograd;
  const int64_t terms = winograd.terms();
  const int64_t width = winograd.gemm->columns;
  const int64_t depth = round_up(pass.channels, winograd.lanes);
  const int64_t most = most_patches(terms, depth * 2 + width * 4, filter.panel_bytes() * panels);
  const int64_t all_down = ceil_div(pass.rows.output, winograd.side);
  const int64_t across = even_part(ceil_div(pass.columns.output, winograd.side), most);
  int64_t bands = ceil_div(all_down, most / across);
  // Threads that share a tile each transform it.
  if (pass.batch == 1 && (bands > 1 || panels < threads)) bands = round_up(bands, threads);
  const int64_t down = ceil_div(all_down, bands);
  rows_ = down * winograd.side;
  columns_ = across * winograd.side;
  patches_ = {.depth = pass.channels,
              .term_stride = term_stride(down * across * depth, 2),
              .patch_stride = depth,
              .product_stride = term_stride(down * across * width, 4)};
  patch_bytes_ = {terms * patches_.term_stride * 2, terms * patches_.product_stride * 4,
                  round_up(pixels() * width * 4, kAlignment)};
}

Patches Tiling::patches(const Place& place, std::byte* staged) const {
  std::byte* terms = staged + plane_bytes();
  Patches patches = patches_;
  patches.pixels = reinterpret_cast<const int16_t*>(staged);
  patches.row_stride = row_stride_;
  patches.rows = place.rows;
  patches.columns = place.columns;
  patches.terms = reinterpret_cast<int16_t*>(terms);
  patches.products = reinterpret_cast<uint32_t*>(terms + patch_bytes_[0]);
  patches.sums = reinterpret_cast<uint32_t*>(terms + patch_bytes_[0] + patch_bytes_[1]);
  return patches;
}

int64_t Tiling::plane_elements() const {
  return pass.is_staged ? pass.rows.span(rows_) * pass.columns.span(columns_) * pass.channels : 0;
}

int64_t Tiling::staged_bytes() const {
  return plane_bytes() + patch_bytes_[0] + patch_bytes_[1] + patch_bytes_[2];
}

int64_t Tiling::plane_bytes() const {
  return round_up((staged_elements() + kInputSlack) * pass.element_bytes, kAlignment);
}

}  // namespace npu::cpu
