#pragma once

// Operators that run subgraphs.

#include <string>
#include <vector>

#include "ir/op.h"

namespace npu::ir {

// (condition, operands...), with subgraphs for true and for false. Either takes all the operands.
extern const Op kIf;

// (operands...), with subgraphs for the condition and the body. Either takes all the operands, and
// the body gives their next values, whose shapes may differ.
struct While {
  // Operands that the body does not read. Each is an empty vector, to which the loop appends the
  // vectors that the body gives for it.
  std::vector<size_t> stacks;

  // A node needs no attributes if it has no stacks.
  static While of(const Node& node);
};
NPU_FIELDS(While, stacks)
extern const Op kWhile;

// (condition, x): x, or an invalid input unless the condition is as expected.
struct Guard {
  bool expected;
  std::string complaint;
};
NPU_FIELDS(Guard, expected, complaint)
extern const Op kGuard;

// The most that is known of a shape that may be either.
Shape either(const Shape& a, const Shape& b);

}  // namespace npu::ir
