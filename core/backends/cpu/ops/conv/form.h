#pragma once

#include <optional>

#include "backends/cpu/ops/conv/filter.h"

namespace npu::cpu {

// Weights or a bias that arrive with the run are packed in each run.
enum class Packing { kAtLoad, kEachRun };

// How a node's weights are best packed, by what is known at load. Empty if they cannot be.
std::optional<Filter::Form> choose_form(const ir::Operands& operands, const Arithmetic& arithmetic,
                                        const Microkernels& fast, Packing packing);

}  // namespace npu::cpu
