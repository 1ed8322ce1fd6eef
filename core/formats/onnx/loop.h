#pragma once

// Writes the loops of Loop and Scan, and of operators that are defined by a recurrence.

#include <functional>
#include <vector>

#include "formats/onnx/operand.h"

namespace npu::onnx {

using Results = std::vector<Operand>;

// A turn takes (turn, goes on, variables...), and gives (goes on, variables..., elements...). Each
// element is stacked with those of the other turns. All are tensors.
using Turn = std::function<Results(Emitter& inside, const Results& inputs)>;

// Gives (variables..., stacks...). `most_turns` may be absent.
Results write_loop(Emitter& outside, Id most_turns, Id goes_on, const Results& variables,
                   const Turn& turn);

Ids ids_of(const Results& operands);
// A subgraph that cannot run makes the node around it opaque, for the same reasons.
void require_runnable(const Draft& draft, const Results& results);

}  // namespace npu::onnx
