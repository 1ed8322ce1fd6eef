#pragma once

#include <optional>

#include "ir/op.h"

namespace npu::ir {

// (shape): f32 draws, from the standard normal distribution or uniform in [0, 1).
struct Random {
  bool is_normal;
  // The model's own. The option "seed" takes its place.
  std::optional<float> seed;
};
NPU_FIELDS(Random, is_normal, seed)
extern const Op kRandom;

}  // namespace npu::ir
