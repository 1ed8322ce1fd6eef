#include "formats/onnx/operators.h"

namespace npu::onnx {
namespace {

void import_constant(NodeReader& reader) {
  if (reader.has("value_int")) return reader.give(reader.integer(reader.get_integer("value_int")));
  if (reader.has("value_ints")) {
    return reader.give(reader.integers(reader.get_integers("value_ints")));
  }
  if (reader.has("value_float")) return reader.give(reader.scalar(reader.get_real("value_float")));
  if (reader.has("value_floats")) {
    return reader.give(reader.reals(reader.get_reals("value_floats")));
  }
  const Operand tensor = reader.get_tensor(reader.has("sparse_value") ? "sparse_value" : "value");
  reader.give(tensor.id, 0, tensor.source_type);
}

void import_identity(NodeReader& reader) { reader.give(reader.input(0)); }

void import_dropout(NodeReader& reader) {
  if (reader.has_input(2)) {
    const ir::Value& trains = reader.value(reader.input(2));
    require_support(trains.data && trains.type == Type::kPred && trains.elements() == 1 &&
                        !*trains.data->data<bool>(),
                    "it may be in training mode");
  }
  reader.give(reader.input(0));
  if (!reader.wants_output(1)) return;
  const Type mask = reader.opset() >= 10 ? Type::kPred : reader.type(reader.input(0));
  reader.give(reader.broadcast(reader.scalar(1, mask), reader.shape_of(reader.input(0))), 1);
}

}  // namespace

OperatorRows value_operators() {
  return {
      {"Constant", "sparse_value value value_float value_floats value_int value_ints", "",
       import_constant},
      {"Dropout", "is_test ratio seed", "not in training mode", import_dropout},
      {"Identity", "", "", import_identity},
  };
}

}  // namespace npu::onnx
