#include "formats/onnx/draft.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "ir/check.h"
#include "ir/ops/movement.h"
#include "ir/ops/quantized.h"
#include "ir/ops/shapes.h"

namespace npu::onnx {
namespace {

// Weights wait for the pass that folds them, which frees each as soon as it is used up.
constexpr int64_t kMostBytesFoldedAtOnce = 4096;

// Bounds the recursion that brings a recipe into a subgraph.
constexpr int kLongestRecipe = 32;

bool is_small_and_constant(const ir::Operands& operands) {
  const ir::Op& op = *operands.node->op;
  const auto is_small = [](const ir::Value& value) {
    return value.shape.is_fixed() && value.byte_size() <= kMostBytesFoldedAtOnce;
  };
  const auto is_known = [&](const ir::Value& in) {
    return !in.is_present() || (in.data && is_small(in));
  };
  // Dequantized weights must stay as they are for the pass that runs their readers in integers.
  const bool dequantizes = &op == &ir::kDequantizeLinear;
  return !op.sized_by_running && !dequantizes && std::ranges::all_of(operands.in, is_known) &&
         std::ranges::all_of(operands.out, is_small);
}

}  // namespace

Id Draft::add(ir::Value value) {
  values_.push_back(std::move(value));
  return static_cast<Id>(values_.size() - 1);
}

Id Draft::add_constant(ir::Value value) {
  ir::check_value(value);
  value.name.clear();
  return add(std::move(value));
}

Id Draft::add_input(const ir::Typespec& spec) {
  ir::check_size(spec.shape);
  return inputs_.emplace_back(add(ir::make_value(spec.type, spec.shape)));
}

// Rules take a span of values, which a deque is not, so they see the node with its own alone.
ir::Operands Draft::apply_rules(ir::Node& node, std::vector<ir::Value> values) const {
  node.outputs.resize(values.size());
  std::iota(node.outputs.begin(), node.outputs.end(), 0);
  const Ids inputs = node.inputs;
  for (Id& id : node.inputs) {
    if (id == ir::kAbsent) continue;
    values.push_back(values_[id]);
    id = static_cast<Id>(values.size() - 1);
  }
  ir::Operands operands = ir::apply_rules(node, values);
  node.inputs = inputs;
  std::iota(node.outputs.begin(), node.outputs.end(), static_cast<Id>(values_.size()));
  return operands;
}

Ids Draft::add_node(ir::Node node, std::vector<ir::Value> outputs) {
  const bool rearranges = (node.op == &ir::kTranspose || node.op == &ir::kExpandDimensions) &&
                          node.input(0) != ir::kAbsent && node.input(1) != ir::kAbsent &&
                          is_static(node.inputs[0]) && values_[node.inputs[1]].data &&
                          values_[node.inputs[1]].type == ir::Type::kS64;
  if (!rearranges) return append(std::move(node), std::move(outputs));
  const std::tuple key(node.op, node.inputs[0], *values_[node.inputs[1]].integers());
  if (!rearranged_.contains(key)) rearranged_[key] = append(std::move(node), std::move(outputs))[0];
  return {rearranged_[key]};
}

Ids Draft::append(ir::Node node, std::vector<ir::Value> outputs) {
  if (node.op == &ir::kReshape) settle_reshape(node);
  for (ir::Value& output : outputs) {
    output.name.clear();
    output.data = nullptr;
  }
  ir::Operands operands = apply_rules(node, std::move(outputs));
  if (is_small_and_constant(operands)) {
    const std::vector<ir::Constant> results = request_.evaluate(operands);
    for (size_t index = 0; index < results.size(); ++index) {
      operands.out[index].data = results[index];
    }
  } else {
    dimensions_.trace(node, operands, request_);
  }

  // A node's outputs are all constants, or none is.
  const bool is_folded =
      std::ranges::all_of(operands.out, [](const ir::Value& out) { return out.data != nullptr; });
  int steps = node.op->sized_by_running ? kLongestRecipe : 0;
  for (const Id id : node.inputs) {
    if (id == ir::kAbsent || values_[id].data) continue;
    steps = std::max(steps, is_static(id) ? recipes_.at(id).steps : kLongestRecipe);
  }
  for (ir::Value& output : operands.out) {
    if (!is_folded) output.data = nullptr;
    const Id id = add(std::move(output));
    if (!is_folded && steps < kLongestRecipe) recipes_[id] = {nodes_.size(), steps + 1};
  }
  return is_folded ? node.outputs : nodes_.emplace_back(std::move(node)).outputs;
}

// Sizes that are numbers, or the input's own on the same axis, need no arithmetic at all.
void Draft::settle_reshape(ir::Node& node) {
  const auto* elements = dimensions_.find(node.input(1));
  if (elements == nullptr || std::ssize(*elements) > limits::kRank) return;
  auto reshape =
      node.attributes.has_value() ? std::any_cast<ir::Reshape>(node.attributes) : ir::Reshape{};
  reshape.known = ir::Shape::dynamic(std::ssize(*elements));
  std::vector<int64_t> sizes;
  for (int axis = 0; axis < reshape.known.rank(); ++axis) {
    const Dimensions::Element& element = (*elements)[axis];
    if (element.number > 0) reshape.known[axis] = *element.number;
    if (element.number && (*element.number != 0 || reshape.zero_copies)) {
      sizes.push_back(*element.number);
    } else if (!element.number && element.value == node.inputs[0] && element.axis == axis) {
      sizes.push_back(0);
    }
  }
  if (sizes.size() == elements->size()) {
    node.inputs[1] = add_constant(ir::make_integers(sizes));
    reshape.zero_copies = true;
  }
  node.attributes = reshape;
}

Ids Draft::add_opaque(const ir::Source& source, Ids inputs, size_t outputs, std::string reason) {
  ir::Node node{&ir::kOpaque, std::move(inputs), {}, ir::Opaque{std::move(reason)}, {}, source};
  for (size_t index = 0; index < outputs; ++index) node.outputs.push_back(add({}));
  return nodes_.emplace_back(std::move(node)).outputs;
}

std::vector<std::string> Draft::refusals() const {
  std::set<std::string> lines;
  for (const ir::Node& node : nodes_) {
    const auto* opaque = std::any_cast<ir::Opaque>(&node.attributes);
    if (opaque != nullptr && !opaque->reason.empty()) {
      lines.insert(cat(node.source.op, " (", opaque->reason, ")"));
    }
  }
  return {lines.begin(), lines.end()};
}

Id Draft::name(Id id, std::string_view name, const ir::Source& source) {
  if (!values_[id].name.empty() && values_[id].name != name) {
    if (values_[id].data) {
      id = add_constant(values_[id]);
    } else if (values_[id].is_present()) {
      id = add_node({&ir::kIdentity, {id}, {}, {}, {}, source}, {ir::Value{}})[0];
    } else {
      id = add_opaque(source, {id}, 1, "")[0];
    }
  }
  values_[id].name = name;
  return id;
}

Id Draft::bring(const Draft& owner, Id id) {
  if (&owner == this) return id;
  id = outer_->bring(owner, id);
  if (const auto found = brought_.find(id); found != brought_.end()) return found->second;
  const ir::Value& value = outer_->value(id);
  // Weights are brought with the nodes that prepare them, or they would not be constants here.
  if (!value.data && outer_->is_static(id)) {
    bring_writer(outer_->nodes_[outer_->recipes_.at(id).node]);
    return brought_.at(id);
  }
  const Id inner = brought_[id] = add(value);
  if (!value.data) captures_[id] = inner;
  return inner;
}

void Draft::bring_writer(const ir::Node& writer) {
  ir::Node node = writer;
  for (Id& input : node.inputs) input = input == ir::kAbsent ? input : bring(*outer_, input);
  std::vector<ir::Value> declared;
  for (const Id output : writer.outputs) declared.push_back(outer_->value(output));
  const Ids outputs = add_node(std::move(node), std::move(declared));
  for (size_t index = 0; index < outputs.size(); ++index) {
    brought_[writer.outputs[index]] = outputs[index];
  }
}

ir::Graph Draft::finish(Ids outputs) {
  ir::Graph graph{{values_.begin(), values_.end()}, std::move(nodes_), inputs_, std::move(outputs)};
  for (const auto& [outer, inner] : captures_) graph.inputs.push_back(inner);
  return graph;
}

}  // namespace npu::onnx
