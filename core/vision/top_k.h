#pragma once

#include <vector>

#include "vision/labels.h"
#include "vision/output.h"

namespace npu::vision {

// The best classes, best first. Of two that score the same, the lower index comes first.
std::vector<Result> top_k(const Output& output, Labels labels, int64_t k, Options options);

}  // namespace npu::vision
