#pragma once

// The inputs and outputs of a spiking network are f32 [steps, batch, ...]. Callers may give spikes
// as predicates or integers, and may leave the batch out.

#include <span>

#include "runtime/port.h"

namespace npu::runtime {

// A caller's tensor as an input.
struct Fit {
  // The caller's type, with the shape that the graph takes.
  ir::Typespec spec;
  // How many axes of size 1 the caller left out after the steps. Outputs leave as many out.
  int omitted_axes = 0;
};

// A misfit is invalid input.
Fit fit_spike_train(const Port& input, const HostTensor& tensor, std::span<const Port> outputs);

// All the inputs of a run have the same steps and batch.
void check_in_step(const Port& first_port, const Fit& first, const Port& port, const Fit& fit);

void omit_axes(ir::Shape& output, int count);

}  // namespace npu::runtime
