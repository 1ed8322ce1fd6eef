#pragma once

#include "exercise.h"

namespace npu::fuzz {

// Adds an operator to the builder, with the inputs and constants that it lacks. Most are valid.
// `results` has the tensors that may be read, and gains the new one.
void add_operator(npu_builder* builder, std::vector<uint32_t>& results, Dice& dice);

void build_and_exercise(Dice& dice, const OptionList& options);

}  // namespace npu::fuzz
