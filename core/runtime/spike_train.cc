#include "runtime/spike_train.h"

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

Fit with_omitted_axes(const Port& input, const ir::Typespec& given) {
  const bool has_axis = has_exported_batch_axis(input);
  const int count = input.value.shape.rank() - given.shape.rank();
  if (given.shape.rank() == 0 || count < 1 || count > (has_axis ? 2 : 1)) return {given};
  // A 1 after the steps is the node's own axis, which may well be a lone channel.
  const bool is_replaced = has_axis && count == 1 && given.shape[1] != 1;
  const ir::Shape shape = with_unit_axes(given.shape, is_replaced ? 2 : 1, count);
  if (!ir::compatible(shape, input.value.shape)) return {given};
  return {{given.type, shape}, {.batch = !is_replaced, .exported_axis = is_replaced || count == 2}};
}

Fit fit_spike_train(const Port& input, const HostTensor& tensor) {
  if (!tensor.spec) return {{input.value.type, input.shape_for(tensor, input.value.type)}};
  const ir::Typespec& given = *tensor.spec;
  const bool converts = given.type == ir::Type::kPred || ir::is_integer(given.type);
  const ir::Type type = converts ? given.type : input.value.type;

  HostTensor whole = tensor;
  const Fit fit = given.type == type ? with_omitted_axes(input, given) : Fit{given};
  whole.spec = fit.spec;
  if (converts && !ir::compatible(whole.spec->shape, input.value.shape)) {
    // The refusal should name the input's own type.
    input.shape_for(tensor, input.value.type);
  }
  return {{type, input.shape_for(whole, type)}, fit.omitted};
}

void check_in_step(const Port& first_port, const Fit& first, const Port& port, const Fit& fit) {
  const auto steps_and_batch = [](const Fit& of) {
    return of.spec.shape.slice(0, of.omitted.batch ? 1 : 2);
  };
  if (steps_and_batch(first) == steps_and_batch(fit)) return;
  fail(ErrorKind::kInvalidInput, port.label(), " must have the steps and the batch of ",
       first_port.label(), ", ", steps_and_batch(first), ", got ", steps_and_batch(fit));
}

void omit_axes(const Port& output, Fit::Omitted omitted, ir::Shape& shape) {
  ir::Shape kept = shape.slice(0, omitted.batch ? 1 : 2);
  const int first = omitted.exported_axis && has_exported_batch_axis(output) ? 3 : 2;
  for (int axis = first; axis < shape.rank(); ++axis) kept.push_back(shape[axis]);
  shape = kept;
}

}  // namespace npu::runtime
