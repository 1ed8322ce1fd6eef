#pragma once

#include <vector>

#include "backends/cpu/isa.h"
#include "ir/value.h"
#include "vision/levels.h"
#include "vision/placement.h"

namespace npu::vision {

// Turns frames into a model's input, a sample for each. npu_vision_prepare lists the options.
class Preparation {
 public:
  Preparation(std::vector<Frame> frames, const ir::Value& input, Settings settings);

  // The input's, with no dimension left open.
  const ir::Typespec& spec() const { return spec_; }
  const Transform& transform(size_t frame) const { return placements_[frame].transform; }
  // Writes spec().byte_size() bytes, which need no alignment. Samples with no frame are padding.
  void run(const cpu::Isa& isa, cpu::ThreadPool& pool, void* tensor) const;

 private:
  void write_sample(const cpu::Isa& isa, cpu::ThreadPool& pool, size_t index,
                    std::byte* sample) const;

  std::vector<Frame> frames_;
  std::vector<Placement> placements_;
  ir::Typespec spec_;
  int64_t samples_;
  std::vector<ColorChannel> channels_;
  bool is_planar_;
  bool is_antialiased_;
  uint8_t pad_;
  Levels levels_;
};

// Whether an option is one of Preparation's, and not of the decoding.
bool is_for_preparing(std::string_view key, std::string_view value);

}  // namespace npu::vision
