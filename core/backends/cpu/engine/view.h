#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/shape.h"

namespace npu::cpu {

// A tensor seen as [images, rows, pixels, channels]: a pointer, and strides in bytes. The channels
// of a pixel are always next to each other.
struct View {
  std::byte* data = nullptr;
  int64_t image_stride = 0;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
  // `data` points at this row, so that a buffer may hold just a strip of an image.
  int64_t first_row = 0;

  static View dense(int64_t rows, int64_t columns, int64_t pixel_bytes) {
    return {nullptr, rows * columns * pixel_bytes, columns * pixel_bytes, pixel_bytes};
  }
  // The last three axes are the rows, the pixels and the channels. Any others count images.
  static View dense(const ir::Shape& shape, int64_t element_bytes) {
    if (shape.elements() == 0) return {};
    const auto size = [&](int axis) { return -axis <= shape.rank() ? shape[axis] : 1; };
    return dense(size(-3), size(-2), size(-1) * element_bytes);
  }

  // Returns the same view of pixels that lie so many bytes apart.
  View with_pixel_stride(int64_t stride) const {
    return {data, image_stride / pixel_stride * stride, row_stride / pixel_stride * stride, stride,
            first_row};
  }

  int64_t offset(int64_t image, int64_t row, int64_t column = 0) const {
    return image * image_stride + (row - first_row) * row_stride + column * pixel_stride;
  }
  template <class T = std::byte>
  T* at(int64_t image, int64_t row, int64_t column = 0) const {
    return reinterpret_cast<T*>(data + offset(image, row, column));
  }

  // Whether all the pixels are evenly spaced, so that they can be taken as one long row.
  bool is_flat(int64_t images, int64_t rows, int64_t columns) const {
    return row_stride == columns * pixel_stride &&
           (images <= 1 || image_stride == rows * row_stride);
  }
  bool has_strides_of(const View& other) const {
    return image_stride == other.image_stride && row_stride == other.row_stride &&
           pixel_stride == other.pixel_stride;
  }
};

}  // namespace npu::cpu
