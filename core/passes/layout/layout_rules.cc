// How each operator runs on values whose transposes have been put off.

#include <algorithm>
#include <utility>

#include "ir/ops/convert.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexing.h"
#include "ir/ops/movement.h"
#include "ir/ops/quantized.h"
#include "ir/ops/reduce.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"
#include "passes/layout/layouts.h"

namespace npu::passes {
namespace {

bool is_among(const ir::Op* op, std::initializer_list<const ir::Op*> ops) {
  return std::ranges::find(ops, op) != ops.end();
}

class StoredNode {
 public:
  StoredNode(const ir::Node& node, const Deferred& lead, Rewriter& rewriter, Layouts& layouts)
      : old_(node),
        new_(node),
        result_(lead),
        axes_(lead.axes),
        rewriter_(rewriter),
        layouts_(layouts) {}

  bool elementwise() {
    const auto* select = std::any_cast<ir::Select>(&old_.attributes);
    if (select != nullptr && select->vector_picks_rows) return false;
    for (const ValueId id : old_.inputs) {
      if (id == ir::kAbsent) continue;
      const ir::Shape shape = rewriter_.shape(id);
      if (old_.inputs.size() > 1 && (!shape.has_rank() || shape.rank() > rank())) return false;
      // Transposing what is computed, and as large, pays only on the way to another image layer.
      if (!result_.is_image && layouts_.find(id) == nullptr && !rewriter_.value(id).data &&
          shape.elements() != 1) {
        return false;
      }
    }
    for (ValueId& id : new_.inputs) {
      if (id != ir::kAbsent && rewriter_.shape(id).rank() != 0) id = stored(id);
    }
    return finish();
  }

  bool concatenate() {
    auto& concatenate = std::any_cast<ir::Concatenate&>(new_.attributes);
    for (const ValueId id : old_.inputs) {
      if (rewriter_.shape(id).rank() != rank()) return false;
      if (!result_.is_image && layouts_.find(id) == nullptr) return false;
    }
    concatenate.axis = stored_axis(concatenate.axis);
    for (ValueId& id : new_.inputs) id = stored(id);
    return finish();
  }

  // For an operator that names axes in this input, and keeps them all.
  bool along_axes(size_t input) { return move_axes(input) && finish_on_first(); }

  bool reduce(bool keeps_axes) {
    // TFLite's integer means round in a way that depends on which axes they are over.
    if (rewriter_.value(old_.inputs[0]).is_quantized() || !move_axes(1)) return false;
    if (!keeps_axes) drop_axes(*rewriter_.value(new_.inputs[1]).integers());
    return finish_on_first();
  }

  // For an operator whose second input has entries for each axis in turn.
  bool per_axis_table() {
    const ir::Value table = rewriter_.value(old_.inputs[1]);
    if (!table.data || table.shape.rank() < 1 || table.shape[0] != rank()) return false;
    new_.inputs[1] =
        rewriter_.emit(ir::kGather, {old_.inputs[1], rewriter_.integers(inverse(axes_))},
                       ir::Gather{}, old_.source);
    return finish_on_first();
  }

  bool gather() {
    auto& gather = std::any_cast<ir::Gather&>(new_.attributes);
    const int index_rank = rewriter_.shape(old_.inputs[1]).rank();
    if (gather.batch_axes != 0 || (index_rank != 0 && index_rank != 1)) return false;
    gather.axis = stored_axis(gather.axis);
    if (index_rank == 0) drop_axes({gather.axis});
    return finish_on_first();
  }

  bool strided_slice() {
    const auto& masks = std::any_cast<const ir::StridedSlice&>(old_.attributes);
    const int64_t entries = rewriter_.value(old_.inputs[1]).elements();
    const auto is_known = [&](size_t input) { return rewriter_.value(old_.inputs[input]).data; };
    if (!is_known(1) || !is_known(2) || !is_known(3) || masks.new_axis != 0 || masks.single != 0) {
      return false;
    }
    ir::StridedSlice moved = masks;
    moved.no_begin = moved.no_end = ~0U;
    moved.ellipsis = 0;
    std::vector<std::vector<int64_t>> subscript(3, std::vector<int64_t>(rank(), 1));
    for (int64_t entry = 0, axis = 0; entry < entries; ++entry, ++axis) {
      if ((masks.ellipsis >> entry & 1) != 0) {
        axis += rank() - entries;
        continue;
      }
      const int64_t place = axes_[axis];
      moved.no_begin ^= (~masks.no_begin >> entry & 1) << place;
      moved.no_end ^= (~masks.no_end >> entry & 1) << place;
      for (size_t part = 0; part < subscript.size(); ++part) {
        subscript[part][place] = (*rewriter_.value(old_.inputs[part + 1]).integers())[entry];
      }
    }
    new_.attributes = moved;
    for (size_t part = 0; part < subscript.size(); ++part) {
      new_.inputs[part + 1] = rewriter_.integers(subscript[part]);
    }
    return finish_on_first();
  }

  bool shape_of() {
    const ValueId sizes = rewriter_.emit(ir::kShapeOf, {result_.stored}, {}, old_.source,
                                         rewriter_.value(old_.outputs[0]));
    rewriter_.emit({&ir::kGather,
                    {sizes, rewriter_.integers(axes_)},
                    old_.outputs,
                    ir::Gather{},
                    {},
                    old_.source});
    return true;
  }

 private:
  int rank() const { return static_cast<int>(axes_.size()); }
  int64_t stored_axis(int64_t axis) const {
    return axes_[ir::Shape::dynamic(rank()).checked_axis(axis)];
  }
  ValueId stored(ValueId id) { return layouts_.stored_for(id, axes_, old_.source); }

  bool move_axes(size_t input) {
    if (old_.input(input) == ir::kAbsent) return false;
    const ir::Value listed = rewriter_.value(old_.inputs[input]);
    std::optional<std::vector<int64_t>> axes = listed.integers();
    if (!axes) return false;
    for (int64_t& axis : *axes) axis = stored_axis(axis);
    new_.inputs[input] =
        rewriter_.add(ir::make_constant(ir::Type::kS64, listed.shape, axes->data()));
    return true;
  }

  // The result lacks these axes of the stored input.
  void drop_axes(const std::vector<int64_t>& dropped) {
    const auto is_dropped = [&](int64_t axis) { return std::ranges::count(dropped, axis) > 0; };
    std::erase_if(result_.axes, is_dropped);
    const Permutation kept = result_.axes;
    for (int64_t& axis : result_.axes) {
      axis = std::ranges::count_if(kept, [&](int64_t other) { return other < axis; });
    }
  }

  bool finish_on_first() {
    new_.inputs[0] = result_.stored;
    for (ValueId& id : std::span(new_.inputs).subspan(1)) id = layouts_.plain(id);
    return finish();
  }

  bool finish() {
    if (is_identity(result_.axes)) {
      rewriter_.emit(std::move(new_));
      return true;
    }
    for (ValueId& id : new_.outputs) id = rewriter_.add(rewriter_.value(id));
    rewriter_.emit(new_);
    for (size_t index = 0; index < old_.outputs.size(); ++index) {
      result_.stored = new_.outputs[index];
      layouts_.defer(old_.outputs[index], result_);
    }
    return true;
  }

  const ir::Node& old_;
  ir::Node new_;
  Deferred result_;
  const Permutation axes_;
  Rewriter& rewriter_;
  Layouts& layouts_;
};

// The operand that the others should be stored like: of the highest rank, and then the fewest axes
// of size 1.
const Deferred* leading_operand(const ir::Node& node, const Rewriter& rewriter,
                                const Layouts& layouts) {
  const Deferred* lead = nullptr;
  std::pair<size_t, int64_t> best;
  for (const ValueId id : node.inputs) {
    const Deferred* deferred = layouts.find(id);
    if (deferred == nullptr) continue;
    const ir::Shape shape = rewriter.shape(id);
    const std::pair<size_t, int64_t> merit{deferred->axes.size(), -std::ranges::count(shape, 1)};
    if (lead != nullptr && merit <= best) continue;
    lead = deferred;
    best = merit;
  }
  return lead;
}

}  // namespace

bool rewrite_on_stored(const ir::Node& node, Rewriter& rewriter, Layouts& layouts) {
  for (const ValueIds* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) {
      if (id == ir::kAbsent) continue;
      const ir::Value& value = rewriter.value(id);
      if (value.quantization.is_per_axis() || ir::bit_width(value.type) < 8) return false;
    }
  }
  const ir::Op* op = node.op;
  const bool is_elementwise =
      is_among(op, {&ir::kUnary, &ir::kBinary, &ir::kSelect, &ir::kCast, &ir::kIdentity,
                    &ir::kQuantize, &ir::kDequantize, &ir::kFakeQuantize, &ir::kQuantizeLinear,
                    &ir::kDequantizeLinear, &ir::kQuantizedBinary, &ir::kLookUp});
  if (is_elementwise || op == &ir::kConcatenate) {
    StoredNode stored(node, *leading_operand(node, rewriter, layouts), rewriter, layouts);
    return is_elementwise ? stored.elementwise() : stored.concatenate();
  }

  // Only with a rank have the rules checked the node's axes.
  const Deferred* first = layouts.find(node.inputs[0]);
  const auto is_ranked = [&](ValueId id) {
    return id == ir::kAbsent || rewriter.shape(id).has_rank();
  };
  if (first == nullptr || !std::ranges::all_of(node.inputs, is_ranked)) return false;
  if (is_among(op, {&ir::kReshape, &ir::kSqueeze, &ir::kExpandDimensions})) {
    return reshape_stored(node, rewriter, layouts);
  }
  if (op == &ir::kChooseScale) {
    rewriter.emit({op, {first->stored}, node.outputs, node.attributes, {}, node.source});
    return true;
  }
  StoredNode stored(node, *first, rewriter, layouts);
  if (const auto* reduce = std::any_cast<ir::Reduce>(&node.attributes)) {
    return stored.reduce(reduce->keep_dimensions);
  }
  if (is_among(op, {&ir::kArgMax, &ir::kArgMin})) return stored.reduce(false);
  if (is_among(op, {&ir::kSplit, &ir::kReverse, &ir::kCumulativeSum})) return stored.along_axes(1);
  if (is_among(op, {&ir::kPad, &ir::kCrop, &ir::kTile})) return stored.per_axis_table();
  if (op == &ir::kSliceAxes) return stored.along_axes(3);
  if (op == &ir::kStridedSlice) return stored.strided_slice();
  if (op == &ir::kGather) return stored.gather();
  return op == &ir::kShapeOf && stored.shape_of();
}

}  // namespace npu::passes
