#include "runtime/spike_train.h"

#include <algorithm>

namespace npu::runtime {
namespace {

// Some exporters keep a batch axis of 1 in every shape, which a caller's batch may then replace.
bool has_exported_batch_axis(const Port& port) {
  return port.value.shape.rank() > 3 && port.value.shape[2] == 1;
}

ir::Shape with_unit_axes(const ir::Shape& shape, int at, int count) {
  ir::Shape result = shape.slice(0, at);
  for (int added = 0; added < count; ++added) result.push_back(1);
  for (int axis = at; axis < shape.rank(); ++axis) result.push_back(shape[axis]);
  return result;
}

}  // namespace

Fit fit_spike_train(const Port& input, const HostTensor& tensor, std::span<const Port> outputs) {
  if (!tensor.spec) return {{input.value.type, input.shape_for(tensor, input.value.type)}};
  const ir::Typespec& given = *tensor.spec;
  const bool converts = given.type == ir::Type::kPred || ir::is_integer(given.type);
  const ir::Type type = converts ? given.type : input.value.type;

  HostTensor whole = tensor;
  const int omitted = input.value.shape.rank() - given.shape.rank();
  const bool replaces_axis = has_exported_batch_axis(input) &&
                             std::all_of(outputs.begin(), outputs.end(), has_exported_batch_axis);
  if (given.type == type && given.shape.rank() > 0 && omitted > 0 &&
      omitted <= (replaces_axis ? 2 : 1)) {
    const ir::Shape shape =
        with_unit_axes(given.shape, replaces_axis && omitted == 1 ? 2 : 1, omitted);
    if (ir::compatible(shape, input.value.shape)) whole.spec->shape = shape;
  }
  if (converts && !ir::compatible(whole.spec->shape, input.value.shape)) {
    // The refusal should name the input's own type.
    input.shape_for(tensor, input.value.type);
  }
  return {{type, input.shape_for(whole, type)}, omitted};
}

void check_in_step(const Port& first_port, const Fit& first, const Port& port, const Fit& fit) {
  const auto steps_and_batch = [](const Fit& of) {
    return of.spec.shape.slice(0, of.omitted_axes > 0 && of.spec.shape[1] == 1 ? 1 : 2);
  };
  if (steps_and_batch(first) == steps_and_batch(fit)) return;
  fail(ErrorKind::kInvalidInput, port.label(), " must have the steps and the batch of ",
       first_port.label(), ", ", steps_and_batch(first), ", got ", steps_and_batch(fit));
}

void omit_axes(ir::Shape& output, int count) {
  if (count == 0) return;
  const int first = output[1] == 1 ? 1 : 2;
  ir::Shape kept = output.slice(0, first);
  for (int axis = first + count; axis < output.rank(); ++axis) kept.push_back(output[axis]);
  output = kept;
}

}  // namespace npu::runtime
