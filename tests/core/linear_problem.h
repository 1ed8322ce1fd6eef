#pragma once

#include "ir/ops/linear.h"
#include "support.h"

namespace npu::test {

struct Types {
  ir::Type input;
  ir::Type weights;
};

inline constexpr Types kAllTypes[] = {{ir::Type::kU8, ir::Type::kU8},
                                      {ir::Type::kS8, ir::Type::kS8},
                                      {ir::Type::kF32, ir::Type::kF32},
                                      {ir::Type::kS16, ir::Type::kS8},
                                      {ir::Type::kF32, ir::Type::kS8}};

// Fills in data, scales, a bias and an activation. Mostly the output's scale spreads the sums over
// its range; now and then it is absurd.
Problem linear_problem(Random& random, const ir::Op& op, Types types, const ir::Shape& input_shape,
                       const ir::Shape& weight_shape, int channel_axis, ir::Linear linear);

}  // namespace npu::test
