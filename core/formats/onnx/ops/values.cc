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

// An optional is its contents, if it has any. Whether it has is always known at load.
void import_identity(NodeReader& reader) { reader.give(reader.operand(0)); }

void import_optional(NodeReader& reader) {
  reader.give(reader.input_count() > 0 && reader.operand(0).exists()
                  ? reader.operand(0)
                  : Operand{.form = Form::kEmptyOptional});
}

bool has_element(const NodeReader& reader) {
  return reader.input_count() > 0 && reader.operand(0).exists() &&
         reader.operand(0).form != Form::kEmptyOptional;
}

void import_has_element(NodeReader& reader) {
  reader.give(reader.scalar(has_element(reader) ? 1 : 0, Type::kPred));
}

void import_get_element(NodeReader& reader) {
  require(has_element(reader), "its optional is empty");
  reader.give(reader.operand(0));
}

}  // namespace

OperatorRows value_operators() {
  return {
      {"Constant", "sparse_value value value_float value_floats value_int value_ints", "",
       import_constant},

      {"Identity", "", "", import_identity, kNewestOpset, Takes::kAnything},
      {"Optional", "type", "", import_optional, kNewestOpset, Takes::kAnything},
      {"OptionalGetElement", "", "", import_get_element, kNewestOpset, Takes::kAnything},
      {"OptionalHasElement", "", "", import_has_element, kNewestOpset, Takes::kAnything},
  };
}

}  // namespace npu::onnx
