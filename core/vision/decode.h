#pragma once

#include <span>
#include <vector>

#include "vision/labels.h"
#include "vision/output.h"
#include "vision/prediction.h"
#include "vision/settings.h"
#include "vision/transform.h"

namespace npu::vision {

// A run's outputs, and what came with them.
struct Decodable {
  std::vector<Output> outputs;
  Settings settings;
  // Results point into these. The model's own serve if the caller gives none.
  Labels labels;
  Labels own_labels;
  std::span<const float> anchors;
};

// In the picture's pixels, best first. npu_vision_decode lists the options.
Prediction decode(Decodable given, const Transform& transform);

// The best classes in one output, whatever its model.
std::vector<Result> top_k(Decodable given, int64_t k);

// Refuses a model whose head is neither known nor named by an option, before it is run.
void require_head(Decodable given);

}  // namespace npu::vision
