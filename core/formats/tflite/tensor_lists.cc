#include "formats/tflite/tensor_lists.h"

#include <algorithm>
#include <optional>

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
  explicit Matcher(const ir::Editor& editor) : editor_(editor) {}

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
      if (editor_.value(id).quantization != editor_.value(node.outputs[0]).quantization) return {};
    }
    return update;
  }

 private:
  // Null unless such a node, with all its inputs, writes the value.
  const Node* writer(ValueId id, const ir::Op& op, size_t inputs) const {
    const Node* node = editor_.writer(id, op);
    const bool fits = node != nullptr && node->inputs.size() == inputs &&
                      node->outputs.size() == 1 && std::ranges::count(node->inputs, kAbsent) == 0;
    return fits ? node : nullptr;
  }

  static bool joins_first_axis(const Node& node, size_t inputs) {
    return node.op == &ir::kConcatenate && node.inputs.size() == inputs &&
           std::any_cast<ir::Concatenate>(node.attributes).axis == 0;
  }

  // Empty unless it is a short constant of indices.
  std::vector<int64_t> numbers(ValueId id) const {
    const ir::Value& value = editor_.value(id);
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
    return is_one_row(id) ? editor_.writer(id)->inputs[0] : kAbsent;
  }

  const ir::Editor& editor_;
};

}  // namespace

bool simplify_list_update(ir::Editor& editor, const Node& node) {
  const std::optional<Matcher::Update> update = Matcher(editor).match(node);
  if (!update) return false;
  const int64_t one_place[] = {1, 1};
  const ValueId shape = editor.integers(one_place);
  const ValueId places = editor.add({});
  editor.append({&ir::kReshape, {update->index, shape}, {places}, {}, {}, node.source});
  editor.append({&ir::kScatter,
                 {update->list, places, update->item},
                 node.outputs,
                 ir::Scatter{},
                 {},
                 node.source});
  return true;
}

}  // namespace npu::tflite
