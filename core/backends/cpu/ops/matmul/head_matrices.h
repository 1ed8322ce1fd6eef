#pragma once

#include <cstdint>

#include "ir/shape.h"

namespace npu::cpu {

// Matrices within a tensor, one for each head. A stride is 0 along an axis that broadcasts.
class HeadMatrices {
 public:
  HeadMatrices() = default;
  // Each `groups` neighbouring heads of the result share a matrix.
  HeadMatrices(const ir::Shape& sizes, const ir::Shape& strides, const ir::Shape& result,
               int64_t groups = 1)
      : heads_(result), strides_(result), groups_(groups) {
    for (int axis = -result.rank(); axis < 0; ++axis) {
      strides_[axis] = axis >= -sizes.rank() && sizes[axis] != 1 ? strides[axis] : 0;
    }
    if (groups > 1) heads_[-3] /= groups;
  }

  int64_t row_stride() const { return strides_[-2]; }
  int64_t column_stride() const { return strides_[-1]; }
  int64_t at(int64_t head, int64_t row = 0) const {
    int64_t offset = row * row_stride();
    if (groups_ > 1) head /= groups_;
    for (int axis = heads_.rank() - 3; axis >= 0 && head > 0; head /= heads_[axis--]) {
      offset += head % heads_[axis] * strides_[axis];
    }
    return offset;
  }

 private:
  ir::Shape heads_;
  ir::Shape strides_;
  int64_t groups_ = 1;
};

}  // namespace npu::cpu
