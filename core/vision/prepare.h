#pragma once

#include <vector>

#include "backends/cpu/isa.h"
#include "base/options.h"
#include "ir/value.h"
#include "vision/levels.h"
#include "vision/resampler.h"
#include "vision/transform.h"

namespace npu::vision {

// Turns a frame into a model's input. npu_vision_prepare lists the options.
class Preparation {
 public:
  Preparation(const Frame& frame, const ir::Value& input, Options options);

  // The input's, with no dimension left open.
  const ir::Typespec& spec() const { return spec_; }
  Transform transform() const;
  // Writes spec().byte_size() bytes, which need no alignment.
  void run(const cpu::Isa& isa, cpu::ThreadPool& pool, void* tensor) const;

 private:
  Frame frame_;
  ir::Typespec spec_;
  std::vector<ColorChannel> channels_;
  bool is_planar_;
  AxisFit across_;
  AxisFit down_;
  uint8_t pad_;
  Levels levels_;
};

}  // namespace npu::vision
