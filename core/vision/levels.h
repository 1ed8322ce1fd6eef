#pragma once

#include <vector>

#include "backends/cpu/isa.h"
#include "backends/cpu/microkernels/pixels.h"
#include "vision/scaling.h"

namespace npu::vision {

// Turns levels from 0 to 255 into an input's elements.
class Levels {
 public:
  using LookUp = void (*)(const std::byte* tables, const uint8_t* levels, int64_t count,
                          std::byte* elements);

  Levels() = default;
  Levels(ir::Type type, const Scaling& scaling, bool is_planar);

  // Refuses an input that cannot hold a picture.
  static void check_type(const ir::Value& input);

  // A row of one plane. Channels that are interleaved make a single plane.
  void convert(const cpu::Isa& isa, int64_t plane, const uint8_t* levels, int64_t count,
               std::byte* elements) const;

 private:
  int64_t bytes_ = 0;
  // For each channel, the element for each level.
  std::vector<std::byte> tables_;
  LookUp look_up_ = nullptr;
  // For each plane of f32, where vectors work out what the tables hold faster than it is looked up.
  std::vector<cpu::LevelScales> scales_;
};

}  // namespace npu::vision
