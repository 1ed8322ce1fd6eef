#include "passes/quantized/stored_matrix.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/ops/convert.h"
#include "ir/ops/movement.h"
#include "ir/ops/quantized.h"
#include "ir/ops/shapes.h"
#include "passes/layout/permutation.h"

namespace npu::passes {
namespace {

// Steps back through copies and transposes of a matrix, and follows one of its axes.
ValueId before_transposes(const Editor& editor, ValueId id, int& axis) {
  for (int step = 0; step < kLongestSearch; ++step) {
    const ir::Node* node = editor.writer(id);
    if (node == nullptr || editor.shape(id).rank() != 2) break;
    if (node->op == &ir::kTranspose) {
      const auto axes = known_permutation(editor.value(node->inputs[1]));
      if (!axes) break;
      axis = static_cast<int>((*axes)[axis]);
    } else if (node->op != &ir::kIdentity) {
      break;
    }
    id = node->inputs[0];
  }
  return id;
}

// The same, and through a conversion that changes no value.
ValueId before_widening(const Editor& editor, ValueId id, int& axis) {
  id = before_transposes(editor, id, axis);
  const ir::Node* node = editor.writer(id);
  if (node == nullptr || (node->op != &ir::kCast && node->op != &ir::kDequantize)) return id;
  const ir::Type from = editor.value(node->inputs[0]).type;
  const ir::Type to = editor.value(id).type;
  const bool is_exact =
      ir::is_integer(from)
          ? ir::is_8_bit_integer(to) && ir::is_signed_integer(from) == ir::is_signed_integer(to) &&
                ir::bit_width(from) < 8
          : to == ir::Type::kF32 && ir::is_one_of(from, {ir::Type::kF16, ir::Type::kBF16});
  return is_exact ? before_transposes(editor, node->inputs[0], axis) : id;
}

// The importer dequantizes blocks as [blocks, block, rows] or [rows, blocks, block].
const ir::Node* dequantizing_blocks(const Editor& editor, ValueId id, int depth_axis,
                                    ValueId& integers) {
  const ir::Node* merge = editor.writer(id, ir::kReshape);
  const ir::Node* node =
      merge != nullptr ? editor.writer(merge->inputs[0], ir::kDequantizeLinear) : nullptr;
  if (node == nullptr) return nullptr;
  const ir::Shape shape = editor.shape(node->outputs[0]);
  const ir::Node* split = editor.writer(node->inputs[0], ir::kReshape);
  integers = split != nullptr ? split->inputs[0] : node->inputs[0];
  const bool fits = shape.rank() == 3 && editor.shape(node->inputs[0]) == shape &&
                    shape[depth_axis == 0 ? 2 : 0] == editor.shape(id)[1 - depth_axis] &&
                    (editor.value(integers).data || editor.shape(integers) == editor.shape(id));
  return fits ? node : nullptr;
}

Buffer transpose_packed(const ir::Value& matrix) {
  // So many rows and columns of both stay in cache.
  constexpr int64_t kTile = 64;
  const int64_t rows = matrix.shape[0];
  const int64_t columns = matrix.shape[1];
  const int bits = ir::bit_width(matrix.type);
  const auto* from = matrix.data.data<uint8_t>();
  Buffer transposed = Buffer::zeros(matrix.byte_size());
  auto* to = transposed.data<uint8_t>();
  for (int64_t top = 0; top < rows; top += kTile) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = top, end = std::min(top + kTile, rows); row < end; ++row) {
        const int64_t source = (row * columns + column) * bits;
        const int64_t target = (column * rows + row) * bits;
        to[target >> 3] |= (from[source >> 3] >> (source & 7) & ((1 << bits) - 1)) << (target & 7);
      }
    }
  }
  return transposed;
}

}  // namespace

std::optional<StoredMatrix> find_stored_matrix(const Editor& editor, ValueId matrix,
                                               int depth_axis) {
  const ir::Shape whole = editor.shape(matrix);
  if (whole.rank() != 2 || whole.elements() < ir::Compressed::kLeastWeights ||
      editor.value(matrix).type != ir::Type::kF32)
    return std::nullopt;
  StoredMatrix stored{.depth = whole[depth_axis], .block = whole[depth_axis]};
  const int64_t rows = whole[1 - depth_axis];
  ValueId id = before_transposes(editor, matrix, depth_axis);
  ValueId integers = ir::kAbsent;
  const ir::Node* blocks = dequantizing_blocks(editor, id, depth_axis, integers);
  if (const ir::Node* node =
          blocks != nullptr ? blocks : editor.writer(id, ir::kDequantizeLinear)) {
    ir::Shape parameters = editor.shape(node->outputs[0]);
    const int inner = depth_axis + (blocks != nullptr ? 1 : 0);
    stored.block = std::exchange(parameters[inner], 1);
    for (const ValueId parameter : {node->inputs[1], node->inputs[2]}) {
      const ir::Shape shape = editor.shape(parameter);
      const bool fits = shape.elements() == 1 || (shape.elements() == parameters.elements() &&
                                                  ir::broadcast(shape, parameters) == parameters);
      if (!editor.is_static(parameter) || !fits) return std::nullopt;
    }
    stored.scales = node->inputs[1];
    stored.zero_points = node->inputs[2];
    stored.are_blocks_transposed = depth_axis == 0 && stored.block < stored.depth;
    id = blocks != nullptr ? integers : node->inputs[0];
    if (!ir::is_8_bit_integer(editor.value(id).type)) return std::nullopt;
  }
  stored.elements = before_widening(editor, id, depth_axis);
  stored.is_transposed = depth_axis == 0;
  const ir::Value& elements = editor.value(stored.elements);
  const bool fits = elements.data && elements.elements() == rows * stored.depth &&
                    stored.block % ir::Compressed::kBlockMultiple == 0;
  return fits ? std::optional(stored) : std::nullopt;
}

ValueIds compressed_operands(Editor& editor, const StoredMatrix& matrix, const ir::Source& source) {
  ir::Value elements = editor.value(matrix.elements);
  const int64_t rows = elements.elements() / matrix.depth;
  const auto transposed = [&](ValueId id, int64_t first, int64_t second) {
    id = editor.compute(ir::kReshape, {id, editor.integers(std::array{first, second})}, {}, source);
    return editor.compute(ir::kTranspose, {id, editor.integers(std::array<int64_t, 2>{1, 0})}, {},
                          source);
  };
  ValueIds operands{matrix.elements, matrix.scales, matrix.zero_points};
  if (matrix.is_transposed && ir::bit_width(elements.type) >= 8) {
    operands[0] = transposed(matrix.elements, matrix.depth, rows);
  } else if (matrix.is_transposed) {
    elements.data = transpose_packed(elements);
    elements.shape = {rows, matrix.depth};
    elements.name.clear();
    operands[0] = editor.add(std::move(elements));
  }
  for (ValueId& id : std::span(operands).subspan(1)) {
    if (matrix.are_blocks_transposed && editor.value(id).elements() > 1)
      id = transposed(id, matrix.depth / matrix.block, rows);
  }
  return operands;
}

}  // namespace npu::passes
