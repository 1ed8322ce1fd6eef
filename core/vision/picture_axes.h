#pragma once

#include <optional>

#include "ir/shape.h"

namespace npu::vision {

enum class Layout { kChannelsLast, kChannelsFirst };
inline constexpr const char* kLayouts[] = {"nhwc", "nchw"};

// Axes count from the end. A grey picture may have no axis of channels.
struct PictureAxes {
  int height;
  int width;
  int64_t channels;
  bool is_planar;
  // Whether axis 0 counts pictures.
  bool has_batch;
};

// Empty if the shape is no picture's. With a layout, channels that are left open are 3.
inline std::optional<PictureAxes> find_picture_axes(const ir::Shape& shape,
                                                    std::optional<Layout> layout) {
  const int rank = shape.rank();
  if (rank != 3 && rank != 4) return std::nullopt;
  const auto channels = [&](int axis) { return layout ? ir::merge(shape[axis], 3) : shape[axis]; };
  const auto has_channels = [&](int axis) { return channels(axis) == 1 || channels(axis) == 3; };
  if (layout != Layout::kChannelsFirst && has_channels(-1)) {
    return PictureAxes{-3, -2, channels(-1), false, rank == 4};
  }
  if (layout != Layout::kChannelsLast && has_channels(-3)) {
    return PictureAxes{-2, -1, channels(-3), true, rank == 4};
  }
  if (rank == 3 && ir::compatible(shape[0], 1)) return PictureAxes{-2, -1, 1, true, true};
  return std::nullopt;
}

// The shape with its picture's sizes filled in, and its batch if that is open.
inline ir::Shape with_picture(ir::Shape shape, const PictureAxes& axes, int64_t batch,
                              int64_t width, int64_t height) {
  if (axes.has_batch) shape[0] = ir::merge(shape[0], batch);
  int64_t& channels = shape[axes.is_planar ? -3 : -1];
  channels = ir::merge(channels, axes.channels);
  shape[axes.width] = width;
  shape[axes.height] = height;
  return shape;
}

}  // namespace npu::vision
