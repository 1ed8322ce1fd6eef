#pragma once

// How a convolution's output is cut into tiles whose data stays in cache.
//
// A tile's part of the input is first staged: copied to the thread's scratch memory with its
// padding in place, and for integers widened and centred. The microkernel then slides over that
// copy through tables of offsets. So there is no border case, and no im2col matrix. For Winograd's
// method a tile is whole patches, whose terms follow that copy.

#include <array>
#include <cstdint>
#include <vector>

#include "backends/cpu/ops/conv/filter.h"

namespace npu::cpu {

// One pass of a filter over a batch of images.
struct Pass {
  int64_t batch;
  ir::Sweep rows;
  ir::Sweep columns;
  // These describe a pixel as the microkernel reads it.
  int64_t channels;
  int64_t element_bytes;
  // It is false if the microkernel can read the input where it is.
  bool is_staged;
  // These are in elements of the input, where it lies.
  int64_t input_row_stride;
  int64_t input_pixel_stride;
  // These are in elements of the output.
  int64_t output_origin;
  int64_t output_image_stride;
  int64_t output_row_stride;
  int64_t output_pixel_stride;
  int64_t output_pixel_bytes;
  // If taps are staged apart, these are the window, and the sweeps have a single tap.
  int64_t plane_rows = 1;
  int64_t plane_columns = 1;

  int64_t planes() const { return plane_rows * plane_columns; }
};

class Tiling {
 public:
  Tiling(const Pass& pass, const Filter& filter, const TileMicrokernel& kernel, int64_t panels,
         int threads);

  // Where a tile is, and its size, in pixels of the output.
  struct Place {
    int64_t image;
    int64_t row;
    int64_t column;
    int64_t rows;
    int64_t columns;
  };
  struct Offsets {
    std::vector<int32_t> input;
    std::vector<int32_t> output;
  };

  // A whole tile has so many rows and columns.
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t pixels() const { return rows_ * columns_; }
  // Returns that of the staged copy or, without one, of the input.
  int64_t row_stride() const { return row_stride_; }
  int64_t plane_elements() const;
  int64_t staged_bytes() const;
  const Offsets& offsets(const Place& place) const {
    return offsets_[rows_ > 1 && place.columns != columns_];
  }
  const std::vector<int32_t>& run_offsets() const { return run_offsets_; }
  // Lays out a tile for Winograd's method, in `staged_bytes()` of memory.
  Patches patches(const Place& place, std::byte* staged) const;

  Pass pass;

 private:
  void choose_size(const Filter& filter, const TileMicrokernel& kernel, int64_t panels,
                   int threads);
  void choose_patches(const Filter& filter, int64_t panels, int threads);
  int64_t plane_bytes() const;
  int64_t staged_elements() const { return pass.planes() * plane_elements(); }

  int64_t rows_ = 1;
  int64_t columns_ = 1;

  // Winograd's method has these strides, and so many bytes of terms, products and sums.
  Patches patches_{};
  std::array<int64_t, 3> patch_bytes_{};

  int64_t row_stride_;
  // These serve tiles of the full width, and the narrower ones at the right edge. A tile with fewer
  // rows, or a shorter single row, takes the start of a table.
  std::array<Offsets, 2> offsets_;
  std::vector<int32_t> run_offsets_;
};

}  // namespace npu::cpu
