#pragma once

#include <optional>

#include "backends/cpu/ops/conv/filter.h"

namespace npu::cpu {

// How a node's weights are best packed, by what is known at load. Empty if they cannot be.
std::optional<Filter::Form> choose_form(const ir::Operands& operands, const Arithmetic& arithmetic,
                                        const Microkernels& fast);

}  // namespace npu::cpu
