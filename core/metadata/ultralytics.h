#pragma once

#include "metadata/facts.h"
#include "metadata/json.h"

namespace npu::metadata {

// Adds what follows from the settings that Ultralytics' exporters store: a dictionary, which in an
// ONNX model is spread over its properties.
void read_ultralytics(const Json& settings, Facts& facts);

}  // namespace npu::metadata
