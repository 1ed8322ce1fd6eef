#include "formats/builder/builder.h"

#include <utility>

#include "ir/check.h"
#include "ir/graph_size.h"

namespace npu::builder {
namespace {

const Operator& find_operator(std::string_view name) {
  std::vector<std::string> names;
  for (const Operator& op : operators()) {
    if (name == op.name) return op;
    names.emplace_back(op.name);
  }
  fail(ErrorKind::kInvalidArgument, "there is no operator ", quote(name), "; there are ",
       join(names));
}

void require_typespec(const ir::Value& value, const char* role) {
  if (!value.is_present() || !value.shape.has_rank()) {
    fail(ErrorKind::kInvalidArgument, role, " needs a type and a shape, got ", value);
  }
  blaming(ErrorKind::kInvalidArgument, [&] { ir::check_value(value); });
}

}  // namespace

ir::ValueId Builder::add_input(ir::Value value) {
  if (value.name.empty()) value.name = cat("input_", editor_.inputs().size());
  require_typespec(value, "an input");
  const size_t values_before = editor_.value_count();
  const auto [name, is_new] = input_names_.insert(value.name);
  if (!is_new)
    fail(ErrorKind::kInvalidArgument, "there is already an input named ", quote(value.name));
  try {
    return editor_.add_input(std::move(value));
  } catch (...) {
    editor_.truncate(values_before);
    input_names_.erase(name);
    throw;
  }
}

ir::ValueId Builder::add_constant(ir::Value value, const void* data, int64_t size) {
  if (value.name.empty()) value.name = cat("constant_", editor_.value_count());
  value.data = std::make_shared<Buffer>(Buffer::copy_of(data, size));
  require_typespec(value, "a constant");
  return editor_.add(std::move(value));
}

ir::ValueId Builder::add_tensor(ir::Value value) {
  if (value.name.empty()) value.name = cat("tensor_", editor_.value_count());
  // Until its operator gives it a type, any zero point is possible.
  ir::Value widest = value;
  if (!widest.is_present()) widest.type = ir::Type::kS32;
  blaming(ErrorKind::kInvalidArgument, [&] { ir::check_value(widest); });
  return editor_.add(std::move(value));
}

const ir::Value& Builder::value(uint32_t id) const {
  if (id >= editor_.value_count()) {
    fail(ErrorKind::kInvalidArgument, "the builder has no tensor ", id);
  }
  return editor_.value(static_cast<ir::ValueId>(id));
}

ir::ValueId Builder::readable(uint32_t id) const {
  const ir::Value& tensor = value(id);
  if (!editor_.has_contents(static_cast<ir::ValueId>(id))) {
    fail(ErrorKind::kInvalidArgument, "no operator has written tensor ", quote(tensor.name));
  }
  return static_cast<ir::ValueId>(id);
}

void Builder::add_operator(std::string_view name, std::span<const uint32_t> inputs,
                           std::span<const uint32_t> outputs, Options attributes) {
  const Operator& op = find_operator(name);
  const size_t values_before = editor_.value_count();
  ir::check_node_count(std::ssize(editor_.nodes()) + 1);
  try {
    lower(op, inputs, outputs, attributes);
  } catch (const std::exception&) {
    editor_.truncate(values_before);
    const Error error = Error::current();
    // Types and shapes that a rule refuses are here the caller's to mend.
    fail(error.kind() == ErrorKind::kLimit ? error.kind() : ErrorKind::kInvalidArgument, name, ": ",
         error.detail());
  }
}

void Builder::lower(const Operator& op, std::span<const uint32_t> inputs,
                    std::span<const uint32_t> outputs, Options& attributes) {
  require(inputs.size() >= op.min_inputs, "it needs ", counted(op.min_inputs, "input"), ", got ",
          inputs.size());
  require(inputs.size() <= op.max_inputs, "it takes at most ", counted(op.max_inputs, "input"),
          ", got ", inputs.size());
  require(outputs.size() == 1, "it gives 1 output, not ", outputs.size());
  const ir::Value declared = value(outputs[0]);
  const auto output = static_cast<ir::ValueId>(outputs[0]);
  require(!editor_.has_contents(output), "tensor ", quote(declared.name),
          " already has its contents");

  ir::Node node{.outputs = {output}, .source = {op.name, std::ssize(editor_.nodes())}};
  for (const uint32_t id : inputs) node.inputs.push_back(readable(id));
  Call call(editor_, node, attributes);
  op.lower(call);
  attributes.finish();

  ir::Operands operands = editor_.operands(node);
  ir::apply_rules(operands);
  ir::Value& result = operands.out[0];
  require(ir::compatible(result.shape, declared.shape), "it gives the shape ", result.shape,
          ", and its output is declared as ", declared.shape);
  editor_.append(std::move(node));
  editor_.change(output) = std::move(result);
}

ir::Graph Builder::graph(std::span<const uint32_t> outputs) const {
  if (outputs.empty()) fail(ErrorKind::kInvalidArgument, "a graph needs at least one output");
  ir::Graph graph = ir::Editor(editor_).finish();
  for (const uint32_t id : outputs) graph.outputs.push_back(readable(id));
  for (ir::ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (!editor_.has_contents(id)) graph.values[id].name.clear();
  }
  return graph;
}

ir::Model Builder::finish(std::span<const uint32_t> outputs) const {
  ir::Model model{graph(outputs), std::vector<ir::Declaration>(editor_.value_count())};
  // A graph shares its builder's constants and may outlive it, so they count against its limit.
  for (ir::Value& value : model.graph.values) value.data = value.data.counted_here();
  return model;
}

}  // namespace npu::builder
