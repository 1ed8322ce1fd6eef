#pragma once

// Opens a model with ONNX Runtime, from the cache of compiled models if it is there.

#include <vector>

#include "backends/ort/provider.h"

namespace npu::ort {

struct Session {
  Owned handle;
  // A device is "ort" or "cpu".
  std::vector<Placement> placements;
};

Session open_session(const Api& api, const Provider& provider, const ir::Model& model,
                     const HostRequest& request);

}  // namespace npu::ort
