#include "formats/onnx/dimensions.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/ops/convert.h"
#include "ir/ops/indexing.h"
#include "ir/ops/movement.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"

namespace npu::onnx {
namespace {

bool may_hold_dimensions(const ir::Value& value) {
  return ir::is_one_of(value.type, {ir::Type::kS32, ir::Type::kS64}) && value.shape.is_fixed() &&
         value.elements() <= 2 * limits::kRank;
}

bool only_moves_elements(const ir::Op* op) {
  const auto movers = {&ir::kGather,           &ir::kSlice,   &ir::kSplit,       &ir::kReshape,
                       &ir::kExpandDimensions, &ir::kSqueeze, &ir::kConcatenate, &ir::kCast,
                       &ir::kIdentity};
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
  if (!std::ranges::all_of(operands.out, may_hold_dimensions)) return;
  std::vector<Element> pool;
  if (node.op == &ir::kShapeOf) {
    for (const int64_t size : operands.in[0].shape) {
      pool.push_back({size == ir::kDynamic ? std::nullopt : std::optional(size), node.inputs[0],
                      static_cast<int>(pool.size())});
    }
    return note(node.outputs[0], operands.out[0], std::move(pool));
  }
  if (!only_moves_elements(node.op)) return;

  // The node is run on the elements' places in the pool, which shows where each one goes.
  ir::Operands places = operands;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    ir::Value& value = places.in[input];
    if (input > 0 && node.op != &ir::kConcatenate) {
      if (value.is_present() && !value.data) return;
      continue;
    }
    if (!may_hold_dimensions(value)) return;
    std::vector<int64_t> numbered(value.elements());
    std::iota(numbered.begin(), numbered.end(), std::ssize(pool));
    if (const auto numbers = value.integers()) {
      for (const int64_t number : *numbers) pool.push_back({number});
    } else if (const auto* elements = find(node.inputs[input])) {
      pool.insert(pool.end(), elements->begin(), elements->end());
    } else {
      pool.resize(pool.size() + numbered.size());
    }
    value.data = integers_like(value, numbered);
  }
  const std::vector<ir::Constant> results = request.evaluate(places);
  for (size_t output = 0; output < results.size(); ++output) {
    places.out[output].data = results[output];
    const std::vector<int64_t> sources = *places.out[output].integers();
    std::vector<Element> elements;
    for (const int64_t source : sources) {
      std::optional<int64_t>& number = elements.emplace_back(pool[source]).number;
      if (number && operands.out[output].type == ir::Type::kS32) {
        number = static_cast<int32_t>(*number);
      }
    }
    note(node.outputs[output], operands.out[output], std::move(elements));
  }
}

void Dimensions::note(ir::ValueId id, ir::Value& value, std::vector<Element> elements) {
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

const std::vector<Dimensions::Element>* Dimensions::find(ir::ValueId id) const {
  const auto found = known_.find(id);
  return found == known_.end() ? nullptr : &found->second;
}

}  // namespace npu::onnx
