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

// So that adding one more cannot fail.
template <class T>
void make_room(std::vector<T>& items) {
  if (items.size() == items.capacity()) items.reserve(2 * items.size() + 1);
}

// A graph shares its builder's constants, and may outlive it, so they count against its limit too.
ir::Constant counted_here(const ir::Constant& constant) {
  if (!constant || constant->budget() == MemoryBudget::current()) return constant;
  const auto holder =
      std::make_shared<std::pair<ir::Constant, MemoryCharge>>(constant, constant->size());
  return {holder, constant.get()};
}

}  // namespace

ir::ValueId Builder::declare(ir::Value value, bool has_contents) {
  make_room(has_contents_);
  const ir::ValueId id = graph_.add_value(std::move(value));
  has_contents_.push_back(has_contents);
  return id;
}

ir::ValueId Builder::add_input(ir::Value value) {
  if (value.name.empty()) value.name = cat("input_", graph_.inputs.size());
  require_typespec(value, "an input");
  make_room(graph_.inputs);
  const auto [name, is_new] = input_names_.insert(value.name);
  if (!is_new)
    fail(ErrorKind::kInvalidArgument, "there is already an input named ", quote(value.name));
  try {
    return graph_.inputs.emplace_back(declare(std::move(value), true));
  } catch (...) {
    input_names_.erase(name);
    throw;
  }
}

ir::ValueId Builder::add_constant(ir::Value value, const void* data, int64_t size) {
  if (value.name.empty()) value.name = cat("constant_", graph_.values.size());
  value.data = std::make_shared<Buffer>(Buffer::copy_of(data, size));
  require_typespec(value, "a constant");
  return declare(std::move(value), true);
}

ir::ValueId Builder::add_tensor(ir::Value value) {
  if (value.name.empty()) value.name = cat("tensor_", graph_.values.size());
  // Until its operator gives it a type, any zero point is possible.
  ir::Value widest = value;
  if (!widest.is_present()) widest.type = ir::Type::kS32;
  blaming(ErrorKind::kInvalidArgument, [&] { ir::check_value(widest); });
  return declare(std::move(value), false);
}

const ir::Value& Builder::value(uint32_t id) const {
  if (id >= graph_.values.size()) {
    fail(ErrorKind::kInvalidArgument, "the builder has no tensor ", id);
  }
  return graph_.values[id];
}

ir::ValueId Builder::readable(uint32_t id) const {
  const ir::Value& tensor = value(id);
  if (!has_contents_[id]) {
    fail(ErrorKind::kInvalidArgument, "no operator has written tensor ", quote(tensor.name));
  }
  return static_cast<ir::ValueId>(id);
}

void Builder::add_operator(std::string_view name, std::span<const uint32_t> inputs,
                           std::span<const uint32_t> outputs, Options attributes) {
  const Operator& op = find_operator(name);
  const size_t values_before = graph_.values.size();
  ir::check_node_count(std::ssize(graph_.nodes) + 1);
  try {
    lower(op, inputs, outputs, attributes);
  } catch (const std::exception&) {
    graph_.values.resize(values_before);
    has_contents_.resize(values_before);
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
  require(!has_contents_[outputs[0]], "tensor ", quote(declared.name), " already has its contents");

  ir::Node node{.outputs = {static_cast<ir::ValueId>(outputs[0])},
                .source = {op.name, std::ssize(graph_.nodes)}};
  for (const uint32_t id : inputs) node.inputs.push_back(readable(id));
  Call call(graph_, node, attributes);
  op.lower(call);
  attributes.finish();

  ir::Value result = ir::apply_rules(node, graph_.values).out[0];
  require(ir::compatible(result.shape, declared.shape), "it gives the shape ", result.shape,
          ", and its output is declared as ", declared.shape);
  has_contents_.resize(graph_.values.size(), true);
  graph_.nodes.push_back(std::move(node));
  graph_.values[outputs[0]] = std::move(result);
  has_contents_[outputs[0]] = true;
}

ir::Model Builder::finish(std::span<const uint32_t> outputs) const {
  if (outputs.empty()) fail(ErrorKind::kInvalidArgument, "a graph needs at least one output");
  ir::Model model{.graph = graph_,
                  .declarations = std::vector<ir::Declaration>(graph_.values.size())};
  for (const uint32_t id : outputs) model.graph.outputs.push_back(readable(id));
  for (size_t id = 0; id < graph_.values.size(); ++id) {
    ir::Value& value = model.graph.values[id];
    if (!has_contents_[id]) value.name.clear();
    value.data = counted_here(value.data);
  }
  return model;
}

}  // namespace npu::builder
