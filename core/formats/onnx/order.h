#pragma once

#include <vector>

#include "formats/onnx/proto.h"

namespace npu::onnx {

// The indices of the nodes, each after those whose outputs it or its subgraphs read. Graph editors
// often save them in another order. A file that is in order stays so.
std::vector<size_t> dependency_order(const proto::Graph& graph);

}  // namespace npu::onnx
