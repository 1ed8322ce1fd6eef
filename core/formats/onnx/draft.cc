#include "formats/onnx/draft.h"

#include <algorithm>

#include <set>
#include <utility>

#include "ir/ops/movement.h"
#include "ir/ops/quantized.h"
#include "ir/ops/shapes.h"

namespace npu::onnx {
namespace {

// Weights wait for the pass that folds them, which frees each as soon as it is used up.
constexpr int64_t kMostBytesFoldedAtOnce = 4096;

// Bounds the recursion that brings the writers of a static value into a subgraph.
constexpr int kLongestStaticChain = 32;

}  // namespace

bool Draft::is_static(Id id) const { return editor_.is_static(id, kLongestStaticChain); }

Id Draft::add_constant(ir::Value value) {
  ir::check_value(value);
  value.name.clear();
  return editor_.add(std::move(value));
}

Id Draft::add_input(const ir::Typespec& spec) {
  ir::check_size(spec.shape);
  return editor_.add_input(ir::make_value(spec.type, spec.shape));
}

Ids Draft::add_node(ir::Node node, std::vector<ir::Value> outputs) {
  const bool rearranges = (node.op == &ir::kTranspose || node.op == &ir::kExpandDimensions) &&
                          node.input(0) != ir::kAbsent && node.input(1) != ir::kAbsent &&
                          is_static(node.inputs[0]) && value(node.inputs[1]).data &&
                          value(node.inputs[1]).type == ir::Type::kS64;
  if (!rearranges) return append(std::move(node), std::move(outputs));
  const std::tuple key(node.op, node.inputs[0], *value(node.inputs[1]).integers());
  if (!rearranged_.contains(key)) rearranged_[key] = append(std::move(node), std::move(outputs))[0];
  return {rearranged_[key]};
}

Ids Draft::append(ir::Node node, std::vector<ir::Value> outputs) {
  if (node.op == &ir::kReshape) settle_reshape(node);
  for (ir::Value& output : outputs) {
    output.name.clear();
    output.data = nullptr;
  }
  ir::Operands operands = editor_.try_node(node, std::move(outputs));
  // Dequantized weights must stay as they are for the pass that runs their readers in integers.
  if (node.op == &ir::kDequantizeLinear || !editor_.fold(operands, kMostBytesFoldedAtOnce)) {
    dimensions_.trace(node, operands, request_);
  }
  return editor_.append(std::move(node), std::move(operands.out));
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
  return editor_.append(
      {&ir::kOpaque, std::move(inputs), {}, ir::Opaque{std::move(reason)}, {}, source},
      std::vector<ir::Value>(outputs));
}

std::vector<std::string> Draft::refusals() const {
  std::set<std::string> lines;
  for (const ir::Node& node : editor_.nodes()) {
    const auto* opaque = std::any_cast<ir::Opaque>(&node.attributes);
    if (opaque != nullptr && !opaque->reason.empty()) {
      lines.insert(cat(node.source.op, " (", opaque->reason, ")"));
    }
  }
  return {lines.begin(), lines.end()};
}

Id Draft::name(Id id, std::string_view name, const ir::Source& source) {
  if (!value(id).name.empty() && value(id).name != name) {
    if (value(id).data) {
      id = add_constant(value(id));
    } else if (value(id).is_present()) {
      id = add_node({&ir::kIdentity, {id}, {}, {}, {}, source}, {ir::Value{}})[0];
    } else {
      id = add_opaque(source, {id}, 1, "")[0];
    }
  }
  ir::Value named = value(id);
  named.name = name;
  editor_.change(id) = std::move(named);
  return id;
}

Id Draft::bring(const Draft& owner, Id id) {
  if (&owner == this) return id;
  id = outer_->bring(owner, id);
  if (const auto found = brought_.find(id); found != brought_.end()) return found->second;
  const ir::Value& value = outer_->value(id);
  // Weights are brought with the nodes that prepare them, or they would not be constants here.
  if (!value.data && outer_->is_static(id)) {
    bring_writer(*outer_->editor_.writer(id));
    return brought_.at(id);
  }
  const Id inner = brought_[id] = editor_.add(value);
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

ir::Graph Draft::finish(const Ids& outputs) {
  for (const ir::ValueId id : outputs) editor_.mark_output(id);
  for (const auto& [outer, inner] : captures_) editor_.mark_input(inner);
  return editor_.finish();
}

}  // namespace npu::onnx
