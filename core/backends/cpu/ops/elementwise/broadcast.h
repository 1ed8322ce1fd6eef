#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "backends/cpu/engine/step_context.h"
#include "backends/cpu/microkernels/elementwise/elementwise.h"
#include "ir/op.h"

namespace npu::cpu {

// Cuts the output of an operator whose inputs broadcast into strips.
//
// Neighbouring axes that every input treats alike are merged, which leaves planes of rows and
// columns. A long row is a strip. Short rows, such as the pixels of an image, would waste most of
// each call, so many make one strip, and an input that repeats is written out to match.
class Broadcast {
 public:
  explicit Broadcast(const ir::Operands& operands);

  // Covers output elements [begin, end).
  void for_each_strip(const StepContext& context, int64_t begin, int64_t end,
                      const std::function<void(const Strip&)>& compute) const;

 private:
  struct Input {
    int64_t width = 0;
    // In elements, for each of axes_; 0 where it repeats.
    ir::Shape strides;
  };
  class Reader;

  // Innermost first: columns, rows, and then those that count planes.
  ir::Shape axes_;
  std::array<Input, Strip::kMostInputs> inputs_;
  int input_count_;
  int64_t output_width_;
  int64_t rows_per_strip_ = 1;
};

}  // namespace npu::cpu
