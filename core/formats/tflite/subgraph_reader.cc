#include "formats/tflite/subgraph_reader.h"

#include <algorithm>
#include <utility>

#include "formats/tflite/operator_reader.h"
#include "formats/tflite/tensor.h"
#include "ir/op.h"

namespace npu::tflite {
namespace {

struct OperatorName {
  std::string name;
  bool is_custom;
};

OperatorName read_name(const schema::OperatorCode& source) {
  // Old files set only the short code, and codes above 127 do not fit in it.
  const auto code = std::max(static_cast<schema::Builtin>(source.short_code()), source.code());
  if (code == schema::Builtin::CUSTOM) return {to_string(source.custom_name()), true};
  const std::string name = schema::EnumNameBuiltin(code);
  return {name.empty() ? cat("builtin operator ", static_cast<int>(code)) : name, false};
}

std::string why_unknown(const OperatorName& op) {
  if (!op.is_custom) return "not implemented";
  if (op.name == "edgetpu-custom-op") {
    return "the model was compiled for an Edge TPU; load the .tflite that it was compiled from";
  }
  if (op.name == "ethos-u") {
    return "the model was compiled for an Ethos-U; load the .tflite that it was compiled from";
  }
  if (op.name.starts_with("Flex")) {
    return "a Flex operator, which needs TensorFlow; convert with builtin operators only";
  }
  return "an unknown custom operator";
}

}  // namespace

SubgraphReader::SubgraphReader(File& file, int64_t index)
    : file_(file), subgraph_(entry(file.model().subgraphs(), index, "subgraph")) {}

ir::Graph SubgraphReader::read() && {
  read_tensors();
  for (const int64_t tensor : to_integers(subgraph_.inputs())) {
    graph_.inputs.push_back(value_of(tensor));
    // Some exporters leave sample data in an input.
    graph_.values[tensor].data = nullptr;
  }
  for (int64_t index = 0; index < size_of(subgraph_.operators()); ++index) {
    read_operator(entry(subgraph_.operators(), index, "operator"), index);
  }
  for (const int64_t tensor : to_integers(subgraph_.outputs())) {
    graph_.outputs.push_back(value_of(tensor));
  }
  return std::move(graph_);
}

ir::ValueId SubgraphReader::value_of(int64_t tensor) const {
  entry(subgraph_.tensors(), tensor, "tensor");
  return static_cast<ir::ValueId>(tensor);
}

void SubgraphReader::read_tensors() {
  for (int64_t index = 0; index < size_of(subgraph_.tensors()); ++index) {
    const schema::Tensor& tensor = entry(subgraph_.tensors(), index, "tensor");
    try {
      graph_.add_value(read_tensor(file_, tensor));
    } catch (const Error& error) {
      ir::Value untyped;
      untyped.name = to_string(tensor.name());
      if (error.kind() != ErrorKind::kUnsupported) {
        fail(error.kind(), "tensor ", quote(untyped.name), ": ", error.detail());
      }
      unreadable_[graph_.add_value(std::move(untyped))] = error.detail();
    }
  }
}

void SubgraphReader::require_readable(ir::ValueId id) const {
  const auto found = unreadable_.find(id);
  if (found == unreadable_.end()) return;
  fail(ErrorKind::kUnsupported, "tensor ", quote(graph_.values[id].name), ": ", found->second);
}

void SubgraphReader::read_operator(const schema::Operator& source, int64_t index) {
  const OperatorName op = read_name(entry(file_.model().codes(), source.code_index(), "code"));
  OperatorReader reader(*this, source, {op.name, index, {}});
  const size_t nodes_before = graph_.nodes.size();
  try {
    const OperatorRow* row = find_operator(op.name, op.is_custom);
    if (row == nullptr) fail(ErrorKind::kUnsupported, why_unknown(op));
    for (const ir::ValueId id : reader.inputs()) require_readable(id);
    for (const ir::ValueId id : reader.outputs()) require_readable(id);
    row->import(reader);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnsupported) {
      fail(error.kind(), "operator ", index, " (", op.name, "): ", error.detail());
    }
    graph_.nodes.resize(nodes_before);
    reader.emit(ir::kOpaque, ir::Opaque{error.detail()});
  }
}

}  // namespace npu::tflite
