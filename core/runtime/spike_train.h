#pragma once

// The inputs and outputs of a spiking network are f32 [steps, batch, ...]. Callers may give spikes
// as predicates or integers, and may leave the batch out.

#include "runtime/port.h"

namespace npu::runtime {

// A caller's tensor as an input.
struct Fit {
  // The caller's type, with the shape that the graph takes.
  ir::Typespec spec;
  // What the caller left out, which outputs leave out too.
  struct Omitted {
    bool batch = false;
    // The axis of size 1 with which some exporters begin every shape.
    bool exported_axis = false;
  } omitted;
};

// With the axes that the caller left out put back, or as it was if that does not make it fit.
Fit with_omitted_axes(const Port& input, const ir::Typespec& given);

// A misfit is invalid input.
Fit fit_spike_train(const Port& input, const HostTensor& tensor);

// All the inputs of a run have the same steps and batch.
void check_in_step(const Port& first_port, const Fit& first, const Port& port, const Fit& fit);

void omit_axes(const Port& output, Fit::Omitted omitted, ir::Shape& shape);

}  // namespace npu::runtime
