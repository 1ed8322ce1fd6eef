#pragma once

#include <optional>
#include <vector>

#include "vision/output.h"

namespace npu::vision {

// Each anchor's fields open with these: most often its centre and its size.
inline constexpr int32_t kBoxFields = 4;

// An output of [1,anchors,fields] or [1,fields,anchors].
struct Grid {
  // Empty unless one axis has `per_cell` anchors for each cell of a picture of this size.
  static std::optional<Grid> of(const ir::Shape& shape, int64_t per_cell, int64_t width,
                                int64_t height);

  int64_t place(int64_t anchor, int64_t field) const {
    return has_anchors_first ? anchor * fields + field : field * anchors + anchor;
  }

  int64_t anchors;
  int64_t fields;
  bool has_anchors_first;
};

// Whether a picture has so many cells at strides that double from 4, 8 or 16 to 32 or 64.
bool counts_cells(int64_t count, int64_t width, int64_t height);

// For each anchor, the field in that range with the best score. Negative f16 are not told apart.
std::vector<int32_t> best_fields(const Output& output, const Grid& grid, int32_t first_field,
                                 int32_t end_field);

}  // namespace npu::vision
