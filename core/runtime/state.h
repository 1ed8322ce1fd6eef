#pragma once

// The option "state".

#include <string>

#include "ir/model.h"

namespace npu::runtime {

// Makes a state of the model's tensors that "INPUT=OUTPUT" names.
void add_state(ir::Model& model, const std::string& pair);

}  // namespace npu::runtime
