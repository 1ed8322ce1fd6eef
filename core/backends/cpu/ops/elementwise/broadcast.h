#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "backends/cpu/engine/row_step.h"
#include "backends/cpu/microkernels/elementwise/elementwise.h"
#include "ir/op.h"

namespace npu::cpu {

// Cuts the output of an operator whose inputs broadcast into strips.
//
// Neighbouring axes that every operand treats alike are merged, which leaves planes of rows and
// columns. A long row is a strip. Short rows, such as the pixels of an image, would waste most of
// each call, so many make one strip, and an input that repeats is written out to match.
class Broadcast {
 public:
  // The shapes and the element sizes of the operands, with the output last.
  struct Shapes {
    explicit Shapes(const ir::Operands& operands);
    Views dense_views() const;

    int inputs;
    std::array<ir::Shape, Strip::kMostInputs + 1> shapes;
    std::array<int64_t, Strip::kMostInputs + 1> widths{};
  };

  Broadcast(const Shapes& shapes, const Views& layout);

  // Covers output elements [begin, end), in row-major order.
  void for_each_strip(const Views& views, int64_t begin, int64_t end,
                      const std::function<void(const Strip&)>& compute) const;

 private:
  struct Operand {
    int64_t width = 0;
    // It has a stride in elements for each of axes_, which is 0 where the operand repeats.
    ir::Shape strides;
  };
  class Reader;

  // The innermost comes first: columns, rows, and then those that count planes.
  ir::Shape axes_;
  // The output follows the inputs.
  std::array<Operand, Strip::kMostInputs + 1> operands_;
  int input_count_ = 0;
  int64_t rows_per_strip_ = 1;
};

}  // namespace npu::cpu
