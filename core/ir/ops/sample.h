#pragma once

// Operators that read an f32 image between its cells, at places that their data gives.

#include "ir/op.h"
#include "ir/ops/resize.h"

namespace npu::ir {

// (x [batch, space..., channels], grid [batch, new space..., n]), with n up to 3 axes of space. A
// place lists the last axis first, and runs from -1 to 1 across the image.
struct SampleGrid {
  enum class Outside { kZero, kEdge, kMirror };

  Filter filter = Filter::kLinear;
  Outside outside = Outside::kZero;
  // -1 and 1 are the centres of the end cells, instead of their outer edges.
  bool align_corners = false;
  // A place counts cells from the first one's centre instead, so a whole number reads one cell
  // exactly.
  bool is_in_cells = false;
};
NPU_LAST_ENUMERATOR(SampleGrid::Outside::kMirror)
NPU_FIELDS(SampleGrid, filter, outside, align_corners, is_in_cells)
extern const Op kSampleGrid;

// (x [batch, rows, columns, channels], regions [n, 4], the sample of each [n]) gives
// [n, rows, columns, channels]. A region is (left, top, right, bottom). It is cut into bins, each
// of which pools bilinear samples.
struct AlignRegions {
  int64_t rows = 1;
  int64_t columns = 1;
  // Along each side of a bin. 0 for as many as it spans cells.
  int64_t samples = 0;
  // Multiplies the regions.
  float scale = 1;
  // Cells lie at their centres. Otherwise they lie at their corners, and no region is under a cell.
  bool half_pixel = true;
  // The largest weighted cell of any sample, instead of the mean sample.
  bool takes_max = false;
};
NPU_FIELDS(AlignRegions, rows, columns, samples, scale, half_pixel, takes_max)
extern const Op kAlignRegions;

}  // namespace npu::ir
