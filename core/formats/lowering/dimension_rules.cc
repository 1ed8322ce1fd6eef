// Which dynamic sizes of a node's output are those of its inputs.

#include <algorithm>

#include "formats/lowering/dimensions.h"
#include "ir/ops/attention.h"
#include "ir/ops/compressed.h"
#include "ir/ops/indexing.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/reduce.h"
#include "ir/ops/shapes.h"

namespace npu::lowering {
namespace {

using Elements = Dimensions::Elements;

Elements broadcast_sizes(Elements a, Elements b) {
  if (a.size() < b.size()) std::swap(a, b);
  auto size = a.end() - std::ssize(b);
  for (const Dimensions::Element& other : b) {
    if (other.number != 1 && !other.is(*size))
      *size = size->number == 1 ? other : Dimensions::Element{};
    ++size;
  }
  return a;
}

}  // namespace

Elements Dimensions::shape_of(ir::ValueId id, const ir::Shape& shape) const {
  const auto found = shapes_.find(id);
  Elements sizes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_inherited = found != shapes_.end() && found->second[axis].value != ir::kAbsent;
    sizes.push_back(shape[axis] != ir::kDynamic ? Element{shape[axis]}
                    : is_inherited              ? found->second[axis]
                                                : Element{{}, id, axis});
  }
  return sizes;
}

Dimensions::Element Dimensions::missing_size(Elements from, const Elements& to, size_t axis) {
  // Doubles cannot overflow, and are exact for any size that a tensor can have.
  double wanted = 1;
  for (size_t other = 0; other < to.size(); ++other) {
    if (other == axis) continue;
    const auto same = std::ranges::find(from, to[other]);
    if (to[other].number > 0) {
      wanted *= static_cast<double>(*to[other].number);
    } else if (!to[other].number && same != from.end()) {
      from.erase(same);
    } else {
      return {};
    }
  }
  double given = 1;
  for (const Element& size : from) given *= static_cast<double>(size.number.value_or(1));
  std::erase_if(from, [](const Element& size) { return size.number.has_value(); });
  return from.size() == 1 && given == wanted && given <= limits::kElements ? from[0] : Element{};
}

Elements Dimensions::follow_reshape(const ir::Node& node, const ir::Operands& operands) const {
  if (operands.in[1].shape.elements() != operands.out[0].shape.rank()) return {};
  const Elements input = shape_of(node.inputs[0], operands.in[0].shape);
  Elements sizes = contents(node.inputs[1], operands.in[1]);
  const bool zero_copies = operands.attributes_or_default<ir::Reshape>().zero_copies;
  for (size_t axis = 0; axis < std::min(sizes.size(), input.size()); ++axis) {
    if (zero_copies && sizes[axis].number == 0) sizes[axis] = input[axis];
  }
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis].number == ir::kDynamic) sizes[axis] = missing_size(input, sizes, axis);
  }
  // Any other size that is 0 in some run stands there for the input's.
  const Elements asked = sizes;
  for (size_t axis = 0; zero_copies && axis < std::min(sizes.size(), input.size()); ++axis) {
    if (!asked[axis].number && !asked[axis].is(input[axis]) &&
        !asked[axis].is(missing_size(input, asked, axis)))
      sizes[axis] = {};
  }
  return sizes;
}

Elements Dimensions::follow(const ir::Node& node, const ir::Operands& operands) const {
  const int rank = operands.out[0].shape.rank();
  const auto is_ranked = [](const ir::Value& value) {
    return !value.is_present() || value.shape.has_rank();
  };
  if (rank < 1 || node.inputs.empty() || !std::ranges::all_of(operands.in, is_ranked)) return {};
  const auto input = [&](size_t index) {
    return shape_of(node.input(index), operands.in[index].shape);
  };
  const ir::Op* op = node.op;
  if (op == &ir::kReshape) return follow_reshape(node, operands);
  Elements sizes = input(0);
  if (op == &ir::kSoftmax || op == &ir::kLayerNormalize) return sizes;
  if (ir::traits_of(node).elementwise) {
    for (size_t index = 1; index < node.inputs.size(); ++index)
      sizes = broadcast_sizes(sizes, input(index));
    return sizes;
  }
  if (op == &ir::kConcatenate || op == &ir::kAppend) {
    // A cache's other sizes are those of what is added to it, which no length changes.
    sizes = input(op == &ir::kAppend ? 1 : node.inputs.size() - 1);
    sizes[operands.out[0].shape.checked_axis(operands.attributes<ir::Concatenate>().axis)] = {};
    return sizes;
  }
  if (op == &ir::kCompressedProduct ||
      (op == &ir::kFullyConnected && operands.attributes<ir::Linear>().keep_dimensions)) {
    sizes.back() = {};
    return sizes;
  }
  if (op == &ir::kMatMul) {
    Elements other = input(1);
    if (operands.attributes<ir::MatMul>().transpose_a) std::swap(sizes.back(), sizes.end()[-2]);
    if (operands.attributes<ir::MatMul>().transpose_b) std::swap(other.back(), other.end()[-2]);
    sizes.back() = other.end()[-2] = {1};
    return broadcast_sizes(sizes, other);
  }
  if (op == &ir::kGather && operands.attributes<ir::Gather>().batch_axes == 0) {
    const Elements indices = input(1);
    const int axis = operands.in[0].shape.checked_axis(operands.attributes<ir::Gather>().axis);
    sizes.insert(sizes.erase(sizes.begin() + axis), indices.begin(), indices.end());
    return sizes;
  }

  const bool has_list = op == &ir::kTranspose || op == &ir::kExpandDimensions ||
                        op == &ir::kReduce || op == &ir::kBroadcast;
  const auto listed = has_list ? operands.in[1].integers() : std::nullopt;
  if (!listed) return {};
  Elements result;
  if (op == &ir::kTranspose) {
    for (const int64_t axis : *listed)
      result.push_back(sizes[operands.in[0].shape.checked_axis(axis)]);
  } else if (op == &ir::kExpandDimensions) {
    const uint32_t added = ir::axis_mask(operands.out[0].shape, *listed);
    for (int axis = 0, next = 0; axis < rank; ++axis)
      result.push_back((added >> axis & 1) != 0 ? Element{1} : sizes[next++]);
  } else if (op == &ir::kBroadcast) {
    for (const int64_t size : *listed) result.push_back({size});
    result = broadcast_sizes(result, sizes);
  } else if (operands.attributes<ir::Reduce>().keep_dimensions) {
    // The axes that it reduces are known to be 1.
    result = sizes;
  }
  return result;
}

}  // namespace npu::lowering
