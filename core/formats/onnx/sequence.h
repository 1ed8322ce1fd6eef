#pragma once

// Sequences whose length only a run can tell are packed into three vectors.

#include <vector>

#include "formats/onnx/operand.h"

namespace npu::onnx {

// The parts of a packed sequence: its items' elements, each item's count of them, and each item's
// sizes.
enum SequencePart { kItemElements, kItemCounts, kItemSizes, kSequenceParts };

// Takes a sequence of either form. Its items must have one rank.
Operand packed(Emitter& emit, const Operand& sequence);

// Branches and loops pass tensors. This puts the parts of each sequence in its place.
std::vector<Operand> as_tensors(Emitter& emit, const std::vector<Operand>& operands);
// This undoes that for operands of the same forms as `like`. Any further tensors stay as they are.
std::vector<Operand> regrouped(const std::vector<Operand>& tensors,
                               const std::vector<Operand>& like);
// Returns the form that holds either operand, without its values.
Operand either_form(const Emitter& first_emit, const Operand& first, const Emitter& second_emit,
                    const Operand& second);

}  // namespace npu::onnx
