#pragma once

#include "ir/editor.h"

namespace npu::tflite {

// The converter writes `list[i] = item` as concatenate(list[:i], item, list[i + 1:]). A recurrent
// layer does that at every time, with shapes that would each need a plan. This rule for
// Editor::rewrite makes it a scatter. The graph need not have been checked.
bool simplify_list_update(ir::Editor& editor, const ir::Node& node);

}  // namespace npu::tflite
