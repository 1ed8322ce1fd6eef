#include "formats/lowering/dimensions.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "ir/ops/convert.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexing.h"
#include "ir/ops/movement.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"

namespace npu::lowering {
namespace {

bool may_hold_dimensions(const ir::Value& value) {
  return ir::is_one_of(value.type, {ir::Type::kS32, ir::Type::kS64}) && value.shape.is_fixed() &&
         value.elements() <= 2 * limits::kRank;
}

bool only_moves_elements(const ir::Op* op) {
  const auto movers = {&ir::kGather,           &ir::kSlice,   &ir::kSplit,       &ir::kReshape,
                       &ir::kExpandDimensions, &ir::kSqueeze, &ir::kConcatenate, &ir::kCast,
                       &ir::kIdentity,         &ir::kSelect};
  return std::ranges::find(movers, op) != movers.end();
}

ir::Constant integers_like(const ir::Value& model, const std::vector<int64_t>& numbers) {
  return ir::dispatch<int32_t, int64_t>(model.type, [&]<class T>() {
    const std::vector<T> stored(numbers.begin(), numbers.end());
    return ir::make_constant(model.type, model.shape, stored.data()).data;
  });
}

}  // namespace

void Dimensions::trace(const ir::Node& node, ir::Operands& operands,
                       const formats::Request& request) {
  if (operands.out.size() == 1 && !operands.out[0].shape.is_fixed()) {
    Elements sizes = follow(node, operands);
    if (std::ssize(sizes) == operands.out[0].shape.rank())
      shapes_[node.outputs[0]] = std::move(sizes);
  }
  if (node.op == &ir::kBinary) return compare(node, operands);
  if (!std::ranges::all_of(operands.out, may_hold_dimensions)) return;
  if (node.op == &ir::kShapeOf) {
    return note(node.outputs[0], operands.out[0], shape_of(node.inputs[0], operands.in[0].shape));
  }
  if (!only_moves_elements(node.op)) return;

  Elements pool;
  // The node is run on the elements' places in the pool, which shows where each one goes.
  ir::Operands places = operands;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    ir::Value& value = places.in[input];
    if (node.op == &ir::kSelect ? input == 0 : input > 0 && node.op != &ir::kConcatenate) {
      if (value.is_present() && !value.data) return;
      continue;
    }
    if (!may_hold_dimensions(value)) return;
    std::vector<int64_t> numbered(value.elements());
    std::iota(numbered.begin(), numbered.end(), std::ssize(pool));
    std::ranges::copy(contents(node.inputs[input], value), std::back_inserter(pool));
    value.data = integers_like(value, numbered);
  }
  const std::vector<ir::Constant> results = request.evaluate(places);
  for (size_t output = 0; output < results.size(); ++output) {
    places.out[output].data = results[output];
    const std::vector<int64_t> sources = *places.out[output].integers();
    Elements elements;
    for (const int64_t source : sources) {
      std::optional<int64_t>& number = elements.emplace_back(pool[source]).number;
      if (number && operands.out[output].type == ir::Type::kS32) {
        number = static_cast<int32_t>(*number);
      }
    }
    note(node.outputs[output], operands.out[output], std::move(elements));
  }
}

Dimensions::Elements Dimensions::contents(ir::ValueId id, const ir::Value& value) const {
  if (const Elements* elements = find(id)) return *elements;
  Elements elements(value.elements());
  const auto numbers = value.integers();
  for (size_t index = 0; numbers && index < elements.size(); ++index)
    elements[index].number = (*numbers)[index];
  return elements;
}

// PyTorch spells an expansion by looking for -1 among its sizes, which no dimension is.
void Dimensions::compare(const ir::Node& node, ir::Operands& operands) const {
  if (operands.attributes<ir::Binary>().function != ir::BinaryFunction::kEqual ||
      !std::ranges::all_of(operands.in, may_hold_dimensions) ||
      operands.in[0].shape != operands.out[0].shape ||
      operands.in[1].shape != operands.out[0].shape) {
    return;
  }
  const Elements others = contents(node.inputs[1], operands.in[1]);
  std::vector<uint8_t> truths;
  for (const Element& element : contents(node.inputs[0], operands.in[0])) {
    const std::optional<int64_t> other = others[truths.size()].number;
    if (!other || !element.is_known() || (!element.number && *other >= 0)) return;
    truths.push_back(element.number == other ? 1 : 0);
  }
  operands.out[0].data =
      ir::make_constant(ir::Type::kPred, operands.out[0].shape, truths.data()).data;
}

void Dimensions::note(ir::ValueId id, ir::Value& value, Elements elements) {
  std::vector<int64_t> numbers;
  for (const Element& element : elements) {
    if (element.number) numbers.push_back(*element.number);
  }
  if (numbers.size() == elements.size()) {
    value.data = integers_like(value, numbers);
  } else {
    known_[id] = std::move(elements);
  }
}

const Dimensions::Elements* Dimensions::find(ir::ValueId id) const {
  const auto found = known_.find(id);
  return found == known_.end() ? nullptr : &found->second;
}

}  // namespace npu::lowering
