#pragma once

#include "ir/graph.h"

namespace npu::tflite {

// The converter writes `list[i] = item` as concatenate(list[:i], item, list[i + 1:]). A recurrent
// layer does that at every time, with shapes that would each need a plan. This makes it a scatter.
// The graph need not have been checked.
void simplify_list_updates(ir::Graph& graph);

}  // namespace npu::tflite
