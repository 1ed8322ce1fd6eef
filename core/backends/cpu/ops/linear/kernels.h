#pragma once

#include <memory>

#include "backends/cpu/kernel.h"

namespace npu::cpu {

// For any of the five operators.
Step plan_linear_reference(const ir::Operands& operands, const Target& target);

// For constant weights, packed at load. Null for the rare cases that are left to the reference.
std::unique_ptr<Kernel> make_packed_convolution(const ir::Operands& operands, const Target& target);

// For products whose second operand arrives with the run, or differs across the batch.
Step plan_products(const ir::Operands& operands, const Target& target);

}  // namespace npu::cpu
