#include "formats/tflite/subgraph_reader.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/printable.h"
#include "formats/tflite/blockwise.h"
#include "formats/tflite/operator_reader.h"
#include "formats/tflite/tensor.h"
#include "formats/tflite/tensor_lists.h"
#include "formats/tflite/unread_fields.h"
#include "ir/op.h"

namespace npu::tflite {
namespace {

struct OperatorName {
  std::string name;
  schema::Builtin code;

  bool is_custom() const { return code == schema::Builtin::CUSTOM; }
};

OperatorName read_name(const schema::OperatorCode& source) {
  const schema::Builtin code = builtin_of(source);
  if (code == schema::Builtin::CUSTOM) return {printable(to_string(source.custom_name())), code};
  const std::string name = schema::EnumNameBuiltin(code);
  return {name.empty() ? cat("builtin operator ", static_cast<int>(code)) : name, code};
}

std::string why_unknown(const OperatorName& op) {
  if (!op.is_custom()) return "not implemented";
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

view::Operator restate_operator(const OperatorReader& reader, const OperatorName& op,
                                int32_t version) {
  const std::vector<int64_t> inputs = to_integers(reader.source().inputs());
  const std::vector<int64_t> outputs = to_integers(reader.source().outputs());
  view::Operator record{op.name,
                        static_cast<view::Code>(op.code),
                        version,
                        {inputs.begin(), inputs.end()},
                        {outputs.begin(), outputs.end()}};
  if (op.is_custom()) {
    const auto options = reader.custom_options();
    reader.subgraph().file().spend(std::ssize(options));
    record.custom_options.assign(options.begin(), options.end());
  } else {
    record_parameters(reader, record);
  }
  return record;
}

// A tensor with no elements has no data to show that it is a constant. It is one unless something
// writes it.
void fill_empty_constants(const schema::Subgraph& subgraph, ir::Editor& editor) {
  std::set<int64_t> empty;
  for (ir::ValueId id = 0; id < size_of(subgraph.tensors()); ++id) {
    if (editor.value(id).elements() == 0 && !editor.value(id).data &&
        !entry(subgraph.tensors(), id, "tensor").is_variable()) {
      empty.insert(id);
    }
  }
  if (empty.empty()) return;
  for (const int64_t tensor : to_integers(subgraph.inputs())) empty.erase(tensor);
  for (int64_t index = 0; index < size_of(subgraph.operators()); ++index) {
    const auto* outputs = entry(subgraph.operators(), index, "operator").outputs();
    for (const int64_t tensor : to_integers(outputs)) empty.erase(tensor);
  }
  for (const int64_t id : empty) {
    editor.change(static_cast<ir::ValueId>(id)).data = std::make_shared<Buffer>(0);
  }
}

}  // namespace

SubgraphReader::SubgraphReader(File& file, Variables& variables, int64_t index,
                               const SubgraphReader* caller)
    : file_(file),
      variables_(variables),
      subgraph_(entry(file.model().subgraphs(), index, "subgraph")),
      index_(index),
      caller_(caller) {}

ir::Graph SubgraphReader::read_as_main(DelegateView* shown) && {
  read_tensors();
  for (const int64_t tensor : to_integers(subgraph_.inputs())) add_input(tensor);
  read_operators(shown);
  for (const auto& [tensor, variable] : variable_tensors_) {
    // The tensor's own value is what the variable holds after a run.
    const ir::ValueId last = current_value(variable);
    editor_.append({&ir::kIdentity, {last}, {tensor}, {}, {}, {"variable", tensor, {}}});
  }
  for (const int64_t tensor : to_integers(subgraph_.outputs())) {
    editor_.mark_output(checked(tensor));
  }
  for (const auto& [variable, bound] : bindings_) {
    if (bound.entry == ir::kAbsent) continue;
    ir::Value first = variable->first_contents(file_);
    if (bound.current == bound.entry) {
      editor_.change(bound.entry) = std::move(first);
      continue;
    }
    editor_.change(bound.entry).shape = variable->shape;
    editor_.mark_input(bound.entry);
    editor_.mark_output(bound.current);
    editor_.add_state(std::move(first));
  }
  return editor_.finish();
}

ir::Graph SubgraphReader::finish() {
  return editor_.rewrite([&](const ir::Node& node) { return simplify_list_update(editor_, node); });
}

SubgraphReader SubgraphReader::call(int64_t index, std::span<const Argument> arguments) const {
  int depth = 0;
  for (const SubgraphReader* reader = this; reader != nullptr; reader = reader->caller_) {
    require(reader->index_ != index, "subgraph ", index, " calls itself");
    if (++depth > limits::kSubgraphNesting) {
      fail(ErrorKind::kLimit, "subgraphs nest deeper than the ", limits::kSubgraphNesting,
           " levels allowed");
    }
  }
  SubgraphReader callee(file_, variables_, index, this);
  callee.read_tensors();
  const std::vector<int64_t> inputs = to_integers(callee.subgraph_.inputs());
  require(inputs.size() == arguments.size(), "subgraph ", index, " takes ",
          counted(inputs.size(), "input"), ", and is given ", arguments.size());
  for (size_t position = 0; position < inputs.size(); ++position) {
    callee.pass(arguments[position], callee.checked(inputs[position]));
  }
  // Each call gets its own packed copy of the weights.
  if (file_.note_call(index)) {
    for (size_t id = 0; id < callee.editor_.value_count(); ++id) {
      const ir::Value& value = callee.editor_.value(static_cast<ir::ValueId>(id));
      file_.spend(value.data ? value.byte_size() : 0);
    }
  }
  callee.read_operators();
  return callee;
}

void SubgraphReader::pass(const Argument& argument, ir::ValueId input) {
  if (argument.variable != nullptr) return set_handle(input, argument.variable);
  require_readable(input);
  ir::Value& value = editor_.change(input);
  if (argument.constant.data && argument.constant.type == value.type) {
    value.shape = argument.constant.shape;
    value.data = argument.constant.data;
    return;
  }
  require_support(!argument.constant.data, "subgraph ", index_, " takes ", value.type,
                  " where it is given ", argument.constant.type);
  // Converters often declare these wrongly, since TFLite resizes them.
  value.shape = ir::Shape::unranked();
  add_input(input);
}

void SubgraphReader::add_input(int64_t tensor) {
  const ir::ValueId id = checked(tensor);
  editor_.mark_input(id);
  // Some exporters leave sample data in an input.
  editor_.change(id).data = nullptr;
  variable_tensors_.erase(id);
}

std::vector<ir::ValueId> SubgraphReader::results() {
  std::vector<ir::ValueId> ids;
  for (const int64_t tensor : to_integers(subgraph_.outputs())) ids.push_back(value_of(tensor));
  return ids;
}

ir::ValueId SubgraphReader::checked(int64_t tensor) const {
  entry(subgraph_.tensors(), tensor, "tensor");
  return static_cast<ir::ValueId>(tensor);
}

ir::ValueId SubgraphReader::value_of(int64_t tensor) {
  Variable* variable = variable_in(tensor);
  return variable == nullptr ? checked(tensor) : current_value(variable);
}

ir::ValueId SubgraphReader::place_for(int64_t tensor) {
  Variable* variable = variable_in(tensor);
  return variable == nullptr ? checked(tensor) : next_value(variable);
}

Variable* SubgraphReader::variable_in(int64_t tensor) const {
  const auto found = variable_tensors_.find(checked(tensor));
  return found == variable_tensors_.end() ? nullptr : found->second;
}

Variable* SubgraphReader::handle(ir::ValueId id) const {
  const auto found = handles_.find(id);
  return found == handles_.end() ? nullptr : found->second;
}

ir::ValueId SubgraphReader::current_value(Variable* variable) {
  Binding& bound = bindings_[variable];
  if (bound.current == ir::kAbsent) bound.current = entry_value(variable);
  return bound.current;
}

ir::ValueId SubgraphReader::entry_value(Variable* variable) {
  Binding& bound = bindings_[variable];
  if (bound.entry == ir::kAbsent) bound.entry = add_version(*variable);
  return bound.entry;
}

ir::ValueId SubgraphReader::next_value(Variable* variable) {
  const ir::ValueId id = add_version(*variable);
  assign(variable, id);
  return id;
}

ir::ValueId SubgraphReader::add_version(const Variable& variable) {
  file_.spend_on_entries(File::kBytesPerEntry + 8 * std::ssize(variable.first.quantization.scales));
  return editor_.add(
      ir::make_value(variable.first.type, ir::Shape::unranked(), variable.first.quantization));
}

void SubgraphReader::read_tensors() {
  for (int64_t index = 0; index < size_of(subgraph_.tensors()); ++index) {
    const schema::Tensor& tensor = entry(subgraph_.tensors(), index, "tensor");
    try {
      const ir::ValueId id = editor_.add(read_tensor(file_, tensor));
      if (!tensor.is_variable()) continue;
      variable_tensors_[id] =
          variables_.tensor(index_, index, editor_.value(id), read_declaration(tensor).example);
      editor_.change(id).data = nullptr;
    } catch (const Error& error) {
      ir::Value untyped;
      untyped.name = to_string(tensor.name());
      if (error.kind() != ErrorKind::kUnsupported) {
        fail(error.kind(), "tensor ", quote(untyped.name), ": ", error.detail());
      }
      file_.spend_on_entries(File::kBytesPerEntry + std::ssize(untyped.name));
      unreadable_[editor_.add(std::move(untyped))] = error.detail();
    }
  }
}

void SubgraphReader::read_operators(DelegateView* shown) {
  fill_empty_constants(subgraph_, editor_);
  for (int64_t index = 0; index < size_of(subgraph_.operators()); ++index) {
    for (const int64_t tensor :
         to_integers(entry(subgraph_.operators(), index, "operator").outputs()))
      last_writers_[tensor] = index;
  }
  for (int64_t index = 0; index < size_of(subgraph_.operators()); ++index) {
    read_operator(entry(subgraph_.operators(), index, "operator"), index, shown);
  }
}

void SubgraphReader::require_readable(ir::ValueId id) const {
  const auto found = unreadable_.find(id);
  if (found == unreadable_.end()) return;
  fail(ErrorKind::kUnsupported, "tensor ", quote(editor_.value(id).name), ": ", found->second);
}

const schema::Tensor* SubgraphReader::tensor(ir::ValueId id) const {
  return id >= 0 && id < size_of(subgraph_.tensors()) ? &entry(subgraph_.tensors(), id, "tensor")
                                                      : nullptr;
}

bool SubgraphReader::is_resource(ir::ValueId id) const {
  return tensor(id) != nullptr && tensor(id)->type() == schema::ElementType::RESOURCE;
}

// A vendor's operator changes its variable inputs in place, and Vela may leave one a second output
// that a later operator overwrites.
std::vector<view::Operator::Version> SubgraphReader::emit_custom(OperatorReader& reader,
                                                                 int64_t index,
                                                                 std::string reason) {
  std::vector<view::Operator::Version> versions;
  std::vector<ir::ValueId> outputs = reader.outputs();
  const std::vector<int64_t> written = to_integers(reader.source().outputs());
  for (size_t output = 0; output < written.size(); ++output) {
    const ir::ValueId tensor = checked(written[output]);
    if (outputs[output] == tensor && last_writers_.at(tensor) != index)
      outputs[output] = editor_.add(editor_.value(tensor));
    if (outputs[output] != tensor) versions.push_back({tensor, ir::kAbsent, outputs[output]});
  }
  const std::vector<int64_t> read = to_integers(reader.source().inputs());
  for (size_t input = 0; input < read.size(); ++input) {
    if (read[input] == reader.inputs()[input]) continue;
    const ir::ValueId tensor = checked(read[input]);
    auto version = std::ranges::find(versions, tensor, &view::Operator::Version::tensor);
    if (version == versions.end())
      version =
          versions.insert(version, {tensor, ir::kAbsent, outputs.emplace_back(place_for(tensor))});
    version->before = reader.inputs()[input];
  }
  reader.emit(ir::kOpaque, reader.inputs(), outputs, ir::Opaque{std::move(reason)});
  return versions;
}

void SubgraphReader::read_operator(const schema::Operator& source, int64_t index,
                                   DelegateView* shown) {
  const schema::OperatorCode& code = entry(file_.model().codes(), source.code_index(), "code");
  const OperatorName op = read_name(code);
  file_.spend_on_entries(File::kBytesPerEntry + std::ssize(op.name));
  OperatorReader reader(*this, source, {op.name, index, {}});
  std::string unread;
  std::vector<view::Operator::Version> versions;
  try {
    const OperatorRow* row = find_operator(op.name, op.is_custom());
    if (row == nullptr) fail(ErrorKind::kUnsupported, why_unknown(op));
    unread = find_unread_field(file_, source);
    require_support(unread.empty(), unread);
    for (const auto* operands : {&reader.inputs(), &reader.outputs()}) {
      for (const ir::ValueId& id : *operands) {
        const bool is_in_blocks =
            row->takes_blocks && has_blockwise_weights(reader) && &id == &reader.inputs()[1];
        if (!is_in_blocks && (!row->takes_handles || !is_resource(id))) require_readable(id);
      }
    }
    row->import(reader);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnsupported) {
      fail(error.kind(), "operator ", index, " (", op.name, "): ", error.detail());
    }
    reader.nodes().clear();
    if (op.is_custom()) {
      versions = emit_custom(reader, index, error.detail());
    } else {
      reader.emit(ir::kOpaque, ir::Opaque{error.detail()});
    }
  }
  const size_t nodes_before = editor_.nodes().size();
  for (ir::Node& node : reader.nodes()) editor_.append(std::move(node));
  if (shown == nullptr) return;
  view::Operator& record =
      shown->operators.emplace_back(restate_operator(reader, op, code.version()));
  record.is_complete &= unread.empty();
  record.versions = std::move(versions);
  record.first_node = nodes_before;
  record.end_node = editor_.nodes().size();
}

}  // namespace npu::tflite
