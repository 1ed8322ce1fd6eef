#pragma once

#include "ir/model.h"
#include "vision/probe.h"

namespace npu::vision {

// Works out what the vision calls need to know of a model, from what its file states and from its
// structure, and leaves that in the declarations of its inputs and outputs. No model makes it fail.
void recognize(ir::Model& model, Evaluator evaluate);

}  // namespace npu::vision
