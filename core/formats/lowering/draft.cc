#include "formats/lowering/draft.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/ops/convert.h"
#include "ir/ops/indexing.h"
#include "ir/ops/movement.h"
#include "ir/ops/quantized.h"
#include "ir/ops/shapes.h"

namespace npu::lowering {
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
  // Halves are computed in f32, so many are widened only to be narrowed again.
  const ir::Node* widening =
      node.op == &ir::kCast ? editor_.writer(node.input(0), ir::kCast) : nullptr;
  if (widening != nullptr && is_half(outputs[0].type) &&
      value(node.inputs[0]).type == ir::Type::kF32 &&
      value(widening->inputs[0]).type == outputs[0].type && !is_static(widening->inputs[0])) {
    return {widening->inputs[0]};
  }
  const bool rearranges = (node.op == &ir::kTranspose || node.op == &ir::kExpandDimensions) &&
                          node.input(0) != ir::kAbsent && node.input(1) != ir::kAbsent &&
                          is_static(node.inputs[0]) && value(node.inputs[1]).data &&
                          value(node.inputs[1]).type == ir::Type::kS64;
  if (!rearranges) return append(std::move(node), std::move(outputs));
  const std::tuple key(node.op, node.inputs[0], *value(node.inputs[1]).integers());
  if (!rearranged_.contains(key)) rearranged_[key] = append(std::move(node), std::move(outputs))[0];
  return {rearranged_[key]};
}

Id Draft::widened(Id id, const ir::Source& source) {
  if (!value(id).data || !is_half(value(id).type)) return id;
  const std::tuple key(&ir::kCast, id, std::vector<int64_t>());
  if (!rearranged_.contains(key)) {
    rearranged_[key] = append({&ir::kCast, {id}, {}, {}, {}, source},
                              {ir::make_value(ir::Type::kF32, ir::Shape::unranked())})[0];
  }
  return rearranged_[key];
}

Ids Draft::append(ir::Node node, std::vector<ir::Value> outputs) {
  if (node.op == &ir::kReshape) settle_reshape(node);
  if (node.op == &ir::kBroadcast) settle_broadcast(node);
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    if (node.op->is_planned(input))
      node.inputs[input] = spell_directly(node.inputs[input], node.source);
  }
  for (ir::Value& output : outputs) {
    output.name.clear();
    output.data = nullptr;
  }
  ir::Operands operands = editor_.try_node(node, std::move(outputs));
  const bool shares_bytes = node.op == &ir::kReshape || node.op == &ir::kExpandDimensions;
  // Dequantized weights must stay as they are for the pass that runs their readers in integers.
  if (node.op == &ir::kDequantizeLinear ||
      !editor_.fold(operands, shares_bytes ? INT64_MAX : kMostBytesFoldedAtOnce)) {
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
  const Dimensions::Elements input =
      dimensions_.shape_of(node.inputs[0], value(node.inputs[0]).shape);
  std::vector<int64_t> sizes;
  for (size_t axis = 0; axis < elements->size(); ++axis) {
    const Dimensions::Element& element = (*elements)[axis];
    if (element.number > 0) reshape.known[static_cast<int>(axis)] = *element.number;
    if (element.number && (*element.number != 0 || reshape.zero_copies)) {
      sizes.push_back(*element.number);
    } else if (!element.number && axis < input.size() && element.is(input[axis])) {
      sizes.push_back(0);
    } else if (!element.number && element.is(Dimensions::missing_size(input, *elements, axis))) {
      sizes.push_back(ir::kDynamic);
    }
  }
  if (sizes.size() == elements->size() && std::ranges::count(sizes, ir::kDynamic) <= 1) {
    node.inputs[1] = add_constant(ir::make_integers(sizes));
    reshape.zero_copies = true;
  }
  node.attributes = reshape;
}

// Where the sizes broadcast too, a 1 stands for the input's own.
void Draft::settle_broadcast(ir::Node& node) {
  const auto* elements = dimensions_.find(node.input(1));
  const auto* broadcast = std::any_cast<ir::Broadcast>(&node.attributes);
  if (elements == nullptr || broadcast == nullptr || !broadcast->is_mutual ||
      value(node.inputs[1]).shape.rank() != 1)
    return;
  const Dimensions::Elements input =
      dimensions_.shape_of(node.inputs[0], value(node.inputs[0]).shape);
  std::vector<int64_t> sizes;
  for (const Dimensions::Element& element : *elements) {
    const int64_t axis = std::ssize(input) - std::ssize(*elements) + std::ssize(sizes);
    if (!element.number && (axis < 0 || !element.is(input[axis]))) return;
    sizes.push_back(element.number.value_or(1));
  }
  node.inputs[1] = add_constant(ir::make_integers(sizes));
}

// Reads each dynamic size from the tensor that first had it. Then the layers of a transformer share
// their shape arithmetic, and no tensor stays in the graph only because its shape is read.
Id Draft::spell_directly(Id sizes, const ir::Source& source) {
  const auto* found = dimensions_.find(sizes);
  if (found == nullptr || value(sizes).type != ir::Type::kS64 || value(sizes).shape.rank() != 1 ||
      editor_.writer(sizes, ir::kShapeOf) != nullptr ||
      !std::ranges::all_of(*found, &Dimensions::Element::is_known)) {
    return sizes;
  }
  const auto compute = [&](const ir::Op& op, Ids inputs, std::any attributes) {
    return append({&op, std::move(inputs), {}, std::move(attributes), {}, source},
                  {ir::Value{}})[0];
  };
  const auto number = [&](int64_t size) { return add_constant(ir::make_integers({&size, 1})); };
  const auto spell = [&](const Dimensions::Element& element) {
    if (element.number) return number(*element.number);
    if (!shapes_.contains(element.value))
      shapes_[element.value] = compute(ir::kShapeOf, {element.value}, {});
    if (!spelled_.contains({element}))
      spelled_[{element}] =
          compute(ir::kGather, {shapes_[element.value], number(element.axis)}, ir::Gather{});
    return spelled_[{element}];
  };
  const Dimensions::Elements elements = *found;
  if (!spelled_.contains(elements)) {
    Ids parts;
    for (const Dimensions::Element& element : elements) parts.push_back(spell(element));
    if (parts.size() > 1)
      spelled_[elements] = compute(ir::kConcatenate, std::move(parts), ir::Concatenate{});
  }
  return spelled_.at(elements);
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
  // So is a dynamic quantization, which the product that reads it does by itself.
  const ir::Node* quantize = outer_->editor_.writer(id, ir::kQuantizeLinear);
  const bool is_dynamic = outer_->editor_.writer(quantize != nullptr ? quantize->inputs[1] : id,
                                                 ir::kChooseScale) != nullptr;
  if (!value.data && (outer_->is_static(id) || (is_dynamic && runs_once_))) {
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

}  // namespace npu::lowering
