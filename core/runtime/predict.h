#pragma once

#include <memory>
#include <vector>

#include "runtime/graph.h"
#include "vision/frame.h"
#include "vision/prediction.h"

namespace npu::runtime {

struct Predicting {
  vision::Frame frame;
  int64_t timeout_ns;
  Options preparing = Options();
  Options decoding = Options();
  std::vector<const char*> labels;
};

// Prepares, runs and decodes. Labels in the result are the request's, or the graph's.
vision::Prediction predict(const std::shared_ptr<Graph>& graph, const Predicting& request);

}  // namespace npu::runtime
