#pragma once

#include <span>
#include <vector>

#include "vision/labels.h"
#include "vision/output.h"
#include "vision/transform.h"

namespace npu::vision {

struct Detecting {
  std::span<const Output> outputs;
  Transform transform;
  Labels labels;
  // For an SSD with no post-processing: the y, x, height and width of each, from 0 to 1.
  std::span<const float> anchors;
};

// At most `limit` boxes in the picture's pixels, best first. npu_vision_detect lists the options.
std::vector<Result> detect(const Detecting& request, int64_t limit, Options options);

// What a family's decoder finds: boxes in the tensor's pixels, still to be suppressed.
struct Candidates {
  std::vector<Result> boxes;
  // Not counting a background. Unknown after SSD's post-processing.
  std::optional<int64_t> classes;
};

// Each is empty if the outputs do not have its family's shapes.
std::optional<Candidates> decode_ssd(const Detecting& request, float threshold, Options& options);
std::optional<Candidates> decode_yolo(const Detecting& request, float threshold, Options& options);

}  // namespace npu::vision
