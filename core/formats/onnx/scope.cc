#include "formats/onnx/scope.h"

#include <algorithm>
#include <utility>

#include "formats/onnx/operators.h"
#include "formats/onnx/order.h"
#include "formats/onnx/tensor.h"
#include "ir/graph_size.h"

namespace npu::onnx {
namespace {

int deeper(int depth) {
  if (depth < limits::kSubgraphNesting) return depth + 1;
  fail(ErrorKind::kLimit, "its subgraphs and functions nest more than ", limits::kSubgraphNesting,
       " deep");
}

std::string full_name(const proto::Node& node) {
  const std::string name =
      quote(node.domain.empty() ? cat(node.op) : cat(node.domain, ".", node.op));
  return name.substr(1, name.size() - 2);
}

void require_known_attributes(const proto::Node& node, const OperatorRow& row) {
  const std::string known = cat(" ", row.attributes, " ");
  for (const proto::Attribute& attribute : node.attributes) {
    // Tools leave notes of their own under such names, and opset 1 a hint about memory.
    if (attribute.name.starts_with('_') || attribute.name == "consumed_inputs") continue;
    require_support(known.find(cat(" ", attribute.name, " ")) != std::string::npos,
                    "it has the attribute ", quote(attribute.name));
  }
}

// Returns whether the operator moves class names from its first input to its output.
bool require_forms(const OperatorRow& row, std::span<const Operand> inputs) {
  if (row.takes == Takes::kAnything) return false;
  constexpr std::string_view kMovers[] = {"ai.onnx.ml.ArrayFeatureExtractor",
                                          "Flatten",
                                          "Gather",
                                          "Reshape",
                                          "Squeeze",
                                          "Transpose",
                                          "Unsqueeze"};
  const bool moves_names = !inputs.empty() && inputs[0].form == Form::kClassNames &&
                           std::ranges::count(kMovers, row.name) > 0;
  for (const Operand& input : inputs.subspan(moves_names ? 1 : 0)) {
    require_support(input.form != Form::kClassNames, "it reads strings");
    require(input.form == Form::kTensor,
            "it takes tensors, and is given a sequence or an optional");
  }
  return moves_names;
}

}  // namespace

Library::Library(const proto::Model& model, const formats::Request& request)
    : request(request), class_names(proto::class_names(model)) {
  for (const proto::Function& function : model.functions) {
    functions[{function.domain, function.name, function.overload}] = &function;
  }
}

Scope::Scope(Library& library, Draft& draft, std::span<const proto::Opset> opsets)
    : library_(library), draft_(draft), opsets_(opsets) {}

Scope::Scope(const Scope& outer, Draft& draft)
    : library_(outer.library_),
      draft_(draft),
      outer_(&outer),
      opsets_(outer.opsets_),
      arguments_(outer.arguments_),
      depth_(deeper(outer.depth_)),
      names_values_(&draft != &outer.draft_) {}

Scope::Scope(const Scope& caller, const proto::Function& function, const Arguments& arguments)
    : library_(caller.library_),
      draft_(caller.draft_),
      opsets_(function.opsets),
      arguments_(&arguments),
      depth_(deeper(caller.depth_)),
      names_values_(false) {}

int64_t Scope::opset(std::string_view domain) const {
  const auto found = std::ranges::find(opsets_, domain, &proto::Opset::domain);
  if (found == opsets_.end()) {
    require(!domain.empty(), "no version of ONNX's operators is imported");
    return 1;
  }
  require_support(!domain.empty() || found->version <= kNewestOpset, "it is of opset ",
                  found->version, ", and the newest that this version knows is ", kNewestOpset);
  return found->version;
}

Integers Scope::class_indices(std::span<const std::string_view> names) const {
  std::unordered_map<std::string_view, int64_t> places;
  for (const std::string_view name : library_.class_names) places.emplace(name, places.size());
  require_support(places.size() == library_.class_names.size(), "two of its classes have one name");
  Integers indices;
  for (const std::string_view name : names) {
    require_support(places.contains(name),
                    "it holds strings other than the names of the model's classes");
    indices.push_back(places[name]);
  }
  return indices;
}

const proto::Attribute* Scope::resolve(const proto::Attribute& attribute) const {
  if (attribute.reference.empty()) return &attribute;
  require(arguments_ != nullptr, "its attribute ", quote(attribute.name),
          " refers to that of a call, outside any function");
  const auto found = arguments_->find(attribute.reference);
  return found == arguments_->end() ? nullptr : found->second;
}

void Scope::define(std::string_view name, Operand operand) {
  if (names_values_ && !name.empty() && operand.id != ir::kAbsent)
    operand.id = draft_.name(operand.id, name, {"Identity"});
  define_unnamed(name, operand);
}

void Scope::define_unnamed(std::string_view name, Operand operand) {
  if (name.empty()) return;
  require(names_.emplace(name, Binding{std::move(operand)}).second, "tensor ", quote(name),
          " gets its contents from two places");
}

void Scope::define_refused(std::string_view name, Id id, std::string reason) {
  define(name, {id});
  names_[name].refusal = std::move(reason);
}

Scope::Binding Scope::look_up(std::string_view name, const ir::Source& reader) const {
  if (name.empty()) return {};
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    const auto found = scope->names_.find(name);
    if (found == scope->names_.end()) continue;
    Binding binding = found->second;
    Id& id = binding.operand.id;
    if (id != ir::kAbsent) id = draft_.widened(draft_.bring(scope->draft_, id), reader);
    for (Id& part : binding.operand.parts) part = draft_.bring(scope->draft_, part);
    return binding;
  }
  fail(ErrorKind::kInvalidModel, "nothing writes tensor ", quote(name));
}

template <class Stored>
void Scope::read_initializer(const Stored& tensor, std::string_view name, int64_t type) {
  // Some tools save an initializer twice.
  names_.erase(name);
  try {
    if constexpr (std::is_same_v<Stored, proto::Tensor>) {
      if (type == proto::kStringType) return read_names(tensor);
    }
    define(name, {add_tensor(tensor), element_type(type)});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnsupported) throw;
    define(name, {draft_.add_opaque({"initializer"}, {}, 1, error.detail())[0]});
  }
}

void Scope::read_names(const proto::Tensor& tensor) {
  Emitter emit(draft_, {"initializer"});
  const Id indices = emit.integers(class_indices(proto::listed_strings(tensor)));
  define(tensor.name, {emit.reshape_to(indices, emit.integers(tensor.dimensions)), Type::kS64,
                       Form::kClassNames});
}

std::vector<Operand> Scope::read(const proto::Graph& graph) {
  for (const proto::Tensor& tensor : graph.initializers) {
    read_initializer(tensor, tensor.name, tensor.type);
  }
  for (const proto::SparseTensor& tensor : graph.sparse_initializers) {
    read_initializer(tensor, tensor.values.name, tensor.values.type);
  }
  for (const size_t index : dependency_order(graph)) {
    read_node(graph.nodes[index], static_cast<int64_t>(index));
  }
  std::vector<Operand> outputs;
  for (const proto::Declared& output : graph.outputs) {
    outputs.push_back(look_up(output.name, {"Cast"}).operand);
    require(outputs.back().exists(), "nothing writes the output ", quote(output.name));
  }
  return outputs;
}

std::vector<Operand> Scope::read(const proto::Graph& graph, std::span<const Operand> inputs) {
  // Old files list a subgraph's initializers after its inputs.
  require(inputs.size() <= graph.inputs.size(), "a graph that takes ",
          counted(graph.inputs.size(), "input"), " is given ", inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    define(graph.inputs[index].name, inputs[index]);
  }
  return read(graph);
}

void Scope::read_node(const proto::Node& node, int64_t index) {
  ir::check_node_count(++library_.nodes_read);
  library_.nodes_charge.add(limits::kBytesPerNode);
  const ir::Source source{full_name(node), index};
  std::vector<Binding> inputs;
  std::vector<Operand> outputs;
  try {
    for (const std::string_view name : node.inputs) inputs.push_back(look_up(name, source));
    outputs = lower(node, source, inputs);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kIo) throw;
    if (error.kind() != ErrorKind::kUnsupported) {
      // What a run would call bad input is here the model's own constant.
      fail(error.kind() == ErrorKind::kInvalidInput ? ErrorKind::kInvalidModel : error.kind(),
           "operator ", index, " (", source.op,
           node.outputs.empty() ? "" : cat(" ", quote(node.outputs[0])), "): ", error.detail());
    }
    Ids ids;
    for (const Binding& input : inputs) {
      ids.push_back(input.operand.id);
      ids.insert(ids.end(), input.operand.parts.begin(), input.operand.parts.end());
    }
    for (const Id id : draft_.add_opaque(source, ids, node.outputs.size(), error.detail())) {
      outputs.push_back({id});
    }
  }
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    library_.nodes_charge.add(std::ssize(outputs[output].parts) * int64_t{sizeof(Id)});
    define(node.outputs[output], outputs[output]);
  }
}

std::vector<Operand> Scope::lower(const proto::Node& node, const ir::Source& source,
                                  std::span<const Binding> inputs) {
  std::vector<Operand> operands;
  for (const Binding& input : inputs) operands.push_back(input.operand);
  const auto function = library_.functions.find({node.domain, node.op, node.overload});
  const OperatorRow* row = find_operator(source.op);
  if (row == nullptr && function != library_.functions.end()) {
    return call(node, *function->second, std::move(operands));
  }
  require_support(row != nullptr, "it is not implemented");
  row = find_operator(source.op, opset(node.domain));
  require_known_attributes(node, *row);
  for (const auto& [operand, refusal] : inputs) {
    require_support(operand.id == ir::kAbsent || draft_.value(operand.id).is_present(), refusal);
  }

  const bool moves_names = require_forms(*row, operands);
  NodeReader reader(*this, node, source, std::move(operands));
  row->import(reader);
  if (moves_names && reader.wants_output(0))
    reader.give({reader.outputs()[0].id, Type::kS64, Form::kClassNames});
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    require_support(!reader.wants_output(output) || reader.outputs()[output].exists(),
                    "its output ", output, " is not implemented");
  }
  return reader.outputs();
}

std::vector<Operand> Scope::call(const proto::Node& node, const proto::Function& function,
                                 std::vector<Operand> inputs) const {
  Arguments arguments;
  for (const proto::Attribute& attribute : function.defaults) {
    arguments[attribute.name] = &attribute;
  }
  for (const proto::Attribute& attribute : node.attributes) {
    if (const proto::Attribute* given = resolve(attribute)) arguments[attribute.name] = given;
  }
  inputs.resize(std::max(inputs.size(), function.body.inputs.size()));
  std::vector<Operand> outputs = Scope(*this, function, arguments).read(function.body, inputs);
  require(node.outputs.size() <= outputs.size(), "its function gives ",
          counted(outputs.size(), "output"), ", not ", node.outputs.size());
  return outputs;
}

}  // namespace npu::onnx
