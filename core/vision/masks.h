#pragma once

// From maps that cover the tensor, at any resolution, to the picture's pixels.

#include <optional>
#include <span>
#include <vector>

#include "vision/head.h"

namespace npu::vision {

// An output of [1,H,W,C], [1,C,H,W] or [1,H,W].
struct MapShape {
  // Empty unless its rows and columns have about the proportions of the input.
  static std::optional<MapShape> of(const ir::Shape& shape, int64_t width, int64_t height);

  int64_t rows;
  int64_t columns;
  int64_t channels;
  bool is_planar;
};

// The output from which the masks of objects are mixed.
struct Prototypes {
  // Empty if there is none.
  template <class Outputs>
  static std::optional<Prototypes> among(const Outputs& outputs, int64_t width, int64_t height) {
    for (size_t index = 0; index < outputs.size(); ++index) {
      const ir::Shape& shape = outputs[index].shape;
      if (const auto map = find_map(shape, width, height)) return Prototypes{index, *map};
    }
    return std::nullopt;
  }
  static std::optional<MapShape> find_map(const ir::Shape& shape, int64_t width, int64_t height);

  size_t output;
  MapShape map;
};

// Gives each result its mask, and drops any whose mask is empty. Boxes are in the tensor's pixels.
void add_masks(const Decoding& decoding, Prediction& prediction);

// The prediction for a class in each cell, with a result for each class that the picture has.
Prediction paint_classes(std::span<const int16_t> cells, const MapShape& map,
                         const Transform& transform);

// The same for class 1 where a map of one channel is above `level`, and class 0 elsewhere.
Prediction paint_foreground(std::span<const float> cells, float level, const MapShape& map,
                            const Transform& transform);

}  // namespace npu::vision
