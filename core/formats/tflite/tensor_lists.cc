#include "formats/tflite/tensor_lists.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/ops/elementwise.h"
#include "ir/ops/indexing.h"
#include "ir/ops/movement.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"

namespace npu::tflite {
namespace {

using ir::kAbsent;
using ir::Node;
using ir::ValueId;

class Matcher {
 public:
  explicit Matcher(const ir::Graph& graph) : graph_(graph), writers_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      if (node.outputs.size() == 1) writers_[node.outputs[0]] = &node;
    }
  }

  struct Update {
    ValueId list;
    ValueId index;
    ValueId item;
  };

  std::optional<Update> match(const Node& node) const {
    if (!joins_first_axis(node, 3) || node.outputs.size() != 1) return {};
    const Node* head = writer(node.inputs[0], ir::kSlice, 3);
    const Node* tail = writer(node.inputs[2], ir::kSlice, 3);
    if (head == nullptr || tail == nullptr) return {};
    const Update update{head->inputs[0], first_entry(head->inputs[2], -1), node.inputs[1]};
    const Node* next = writer(first_entry(tail->inputs[1], 0), ir::kBinary, 2);
    const bool holds = update.index != kAbsent && tail->inputs[0] == update.list &&
                       is_all(head->inputs[1], 0) && is_all(tail->inputs[2], -1) &&
                       next != nullptr && is_successor(*next, update.index) &&
                       is_one_row(update.item);
    if (!holds) return {};
    for (const ValueId id : node.inputs) {
      if (graph_.values[id].quantization != graph_.values[node.outputs[0]].quantization) return {};
    }
    return update;
  }

 private:
  // Null unless such a node, with all its inputs, writes the value.
  const Node* writer(ValueId id, const ir::Op& op, size_t inputs) const {
    const Node* node = id == kAbsent ? nullptr : writers_[id];
    const bool fits = node != nullptr && node->op == &op && node->inputs.size() == inputs &&
                      std::ranges::count(node->inputs, kAbsent) == 0;
    return fits ? node : nullptr;
  }

  static bool joins_first_axis(const Node& node, size_t inputs) {
    return node.op == &ir::kConcatenate && node.inputs.size() == inputs &&
           std::any_cast<ir::Concatenate>(node.attributes).axis == 0;
  }

  // Empty unless it is a short constant of indices.
  std::vector<int64_t> numbers(ValueId id) const {
    const ir::Value& value = graph_.values[id];
    if (!value.data || value.type != ir::Type::kS32 || value.elements() > limits::kRank) return {};
    ir::check_value(value);
    return *value.integers();
  }

  bool is_all(ValueId id, int64_t wanted) const {
    const std::vector<int64_t> found = numbers(id);
    return !found.empty() && std::ranges::count(found, wanted) == std::ssize(found);
  }

  bool is_successor(const Node& node, ValueId index) const {
    const auto& binary = std::any_cast<const ir::Binary&>(node.attributes);
    return binary.function == ir::Binary::Function::kAdd &&
           binary.activation == ir::kNoActivation && node.inputs[0] == index &&
           is_all(node.inputs[1], 1);
  }

  // Whether its first axis was just made, with size 1.
  bool is_one_row(ValueId id) const {
    if (const Node* expand = writer(id, ir::kExpandDimensions, 2)) {
      return is_all(expand->inputs[1], 0);
    }
    const Node* reshape = writer(id, ir::kReshape, 2);
    return reshape != nullptr && !numbers(reshape->inputs[1]).empty() &&
           numbers(reshape->inputs[1])[0] == 1;
  }

  // The x of a vector [x, rest, rest, ...], or kAbsent.
  ValueId first_entry(ValueId id, int64_t rest) const {
    if (const Node* join = writer(id, ir::kConcatenate, 2)) {
      if (!joins_first_axis(*join, 2) || !is_all(join->inputs[1], rest)) return kAbsent;
      id = join->inputs[0];
    }
    return is_one_row(id) ? writers_[id]->inputs[0] : kAbsent;
  }

  const ir::Graph& graph_;
  std::vector<const Node*> writers_;
};

}  // namespace

void simplify_list_updates(ir::Graph& graph) {
  std::vector<std::optional<Matcher::Update>> updates;
  const Matcher matcher(graph);
  for (const Node& node : graph.nodes) updates.push_back(matcher.match(node));

  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (size_t index = 0; index < nodes.size(); ++index) {
    Node& node = nodes[index];
    if (const auto& update = updates[index]) {
      const int64_t one_place[] = {1, 1};
      const ValueId shape = graph.add_value(ir::make_integers(one_place));
      const ValueId places = graph.add_value({});
      graph.nodes.push_back({&ir::kReshape, {update->index, shape}, {places}, {}, {}, node.source});
      node.op = &ir::kScatter;
      node.inputs = {update->list, places, update->item};
      node.attributes = ir::Scatter{};
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace npu::tflite
