#pragma once

// Where a frame's samples lie, and what colours they stand for.

#include <cstdint>
#include <string_view>
#include <vector>

#include "backends/cpu/microkernels/pixels.h"

namespace npu::vision {

inline constexpr int64_t kLongestSide = 32768;

// As npu_frame describes it.
struct Frame {
  const uint8_t* data;
  int64_t size;
  std::string_view format;
  std::string_view color;
  int64_t width;
  int64_t height;
  int64_t stride;
  int64_t chroma_offset;
};

// R, G and B; Y, U and V; or a lone grey.
struct Component {
  int index;
  // In a row: the byte of its first sample, and those from one sample to the next.
  int64_t offset;
  int64_t step;
  // The pixels across that share a sample.
  int64_t shared_by;
};

struct Plane {
  const uint8_t* data;
  int64_t stride;
  // The pixels down that share a row.
  int64_t shared_by;
  std::vector<Component> components;
};

// Refuses a frame whose numbers do not fit each other or its size.
std::vector<Plane> planes_of(const Frame& frame);

enum class ColorChannel { kRed, kGreen, kBlue, kGray };

cpu::ColorRecipe recipe_for(const Frame& frame, ColorChannel channel);

}  // namespace npu::vision
