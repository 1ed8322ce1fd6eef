#include "formats/onnx/node_reader.h"

#include <algorithm>
#include <utility>

#include "formats/onnx/operators.h"
#include "formats/onnx/scope.h"
#include "formats/onnx/tensor.h"

namespace npu::onnx {
namespace {

template <class List>
const auto& only_value(const proto::Attribute* attribute, List proto::Attribute::*list,
                       std::string_view name, std::string_view kind) {
  require(attribute != nullptr, "it lacks the attribute ", quote(name));
  require((attribute->*list).size() == 1, "its attribute ", quote(name), " is not ", kind);
  return (attribute->*list)[0];
}

template <class T>
std::vector<T> all_values(const proto::Attribute* attribute, std::vector<T> proto::Attribute::*list,
                          std::string_view name, std::string_view kind) {
  if (attribute == nullptr) return {};
  const size_t count = attribute->integers.size() + attribute->reals.size() +
                       attribute->texts.size() + attribute->tensors.size();
  require((attribute->*list).size() == count, "its attribute ", quote(name), " is not ", kind);
  return attribute->*list;
}

}  // namespace

NodeReader::NodeReader(Scope& scope, const proto::Node& node, ir::Source source,
                       std::vector<Operand> inputs)
    : Emitter(scope.draft(), std::move(source)),
      scope_(scope),
      node_(node),
      inputs_(std::move(inputs)),
      outputs_(node.outputs.size()) {}

Id NodeReader::lower_as(std::string_view name, const Ids& inputs) {
  const OperatorRow* row = find_operator(name);
  require_support(row != nullptr, name, " is not implemented");
  require(wants_output(0), "it has no output");
  std::vector<Operand> operands;
  for (const Id id : inputs) operands.push_back({id, id == ir::kAbsent ? Type::kNone : type(id)});
  NodeReader other(scope_, node_, source(), std::move(operands));
  row->import(other);
  return other.outputs()[0].id;
}

int64_t NodeReader::opset() const { return scope_.opset(node_.domain); }

Id NodeReader::input(size_t index) const {
  require(has_input(index), "input ", index, " is missing");
  return inputs_[index].id;
}

Id NodeReader::optional_input(size_t index) const {
  return index < inputs_.size() ? inputs_[index].id : ir::kAbsent;
}

Ids NodeReader::inputs() const {
  Ids ids;
  for (size_t index = 0; index < inputs_.size(); ++index) ids.push_back(input(index));
  return ids;
}

Type NodeReader::source_type(size_t index) const {
  input(index);
  return inputs_[index].source_type;
}

const Operand& NodeReader::operand(size_t index) const {
  require(index < inputs_.size(), "input ", index, " is missing");
  return inputs_[index];
}

void NodeReader::give(Operand operand, size_t output) {
  if (wants_output(output)) outputs_[output] = std::move(operand);
}

bool NodeReader::wants_output(size_t index) const {
  return index < node_.outputs.size() && !node_.outputs[index].empty();
}

void NodeReader::give(Id id, size_t output, Type source_type) {
  if (!wants_output(output)) return;
  if (source_type == Type::kNone) {
    const auto first = std::ranges::find_if(inputs_, [&](const Operand& input) {
      return computed_type(input.source_type) == type(id);
    });
    source_type = first == inputs_.end() ? type(id) : first->source_type;
  }
  outputs_[output] = {id, source_type};
}

const proto::Attribute* NodeReader::find(std::string_view name) const {
  const auto found = std::ranges::find(node_.attributes, name, &proto::Attribute::name);
  return found == node_.attributes.end() ? nullptr : scope_.resolve(*found);
}

bool NodeReader::has(std::string_view name) const { return find(name) != nullptr; }

bool NodeReader::has_integer(std::string_view name) const {
  return has(name) && !find(name)->integers.empty();
}

int64_t NodeReader::get_integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (fallback && !has(name)) return *fallback;
  return only_value(find(name), &proto::Attribute::integers, name, "an integer");
}

bool NodeReader::get_flag(std::string_view name, bool fallback) const {
  return get_integer(name, fallback ? 1 : 0) != 0;
}

float NodeReader::get_real(std::string_view name, std::optional<float> fallback) const {
  if (fallback && !has(name)) return *fallback;
  return only_value(find(name), &proto::Attribute::reals, name, "a float");
}

std::string_view NodeReader::get_text(std::string_view name,
                                      std::optional<std::string_view> fallback) const {
  if (fallback && !has(name)) return *fallback;
  return only_value(find(name), &proto::Attribute::texts, name, "a string");
}

Integers NodeReader::get_integers(std::string_view name) const {
  return all_values(find(name), &proto::Attribute::integers, name, "a list of integers");
}

std::vector<float> NodeReader::get_reals(std::string_view name) const {
  return all_values(find(name), &proto::Attribute::reals, name, "a list of floats");
}

std::vector<std::string_view> NodeReader::get_texts(std::string_view name) const {
  return all_values(find(name), &proto::Attribute::texts, name, "a list of strings");
}

Operand NodeReader::get_tensor(std::string_view name) {
  const proto::Attribute* attribute = find(name);
  if (attribute != nullptr && attribute->sparse_tensors.size() == 1) {
    const proto::SparseTensor& tensor = attribute->sparse_tensors[0];
    return {draft().widened(scope_.add_tensor(tensor), source()), element_type(tensor.values.type)};
  }
  const proto::Tensor& tensor = only_value(attribute, &proto::Attribute::tensors, name, "a tensor");
  return {draft().widened(scope_.add_tensor(tensor), source()), element_type(tensor.type)};
}

const proto::Graph& NodeReader::get_graph(std::string_view name) const {
  return only_value(find(name), &proto::Attribute::graphs, name, "a graph");
}

Id NodeReader::integers_or_input(std::string_view name, size_t input) {
  return has(name) ? integers(get_integers(name)) : optional_input(input);
}

}  // namespace npu::onnx
