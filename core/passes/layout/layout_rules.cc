// How each operator runs on values whose transposes have been put off.

#include <algorithm>
#include <utility>

#include "ir/ops/indexing.h"
#include "ir/ops/movement.h"
#include "ir/ops/quantized.h"
#include "ir/ops/resize.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"
#include "passes/layout/layouts.h"

namespace npu::passes {
namespace {

class StoredNode {
 public:
  StoredNode(const ir::Node& node, const Deferred& lead, Editor& editor, Layouts& layouts)
      : old_(node),
        new_(node),
        result_(lead),
        axes_(lead.axes),
        editor_(editor),
        layouts_(layouts) {}

  bool elementwise() {
    for (const ValueId id : old_.inputs) {
      if (id == ir::kAbsent) continue;
      const ir::Shape shape = editor_.shape(id);
      if (old_.inputs.size() > 1 && (!shape.has_rank() || shape.rank() > rank())) return false;
      // Transposing what is computed, and as large, pays only on the way to another image layer.
      if (!result_.is_image && layouts_.find(id) == nullptr && !editor_.value(id).data &&
          shape.elements() != 1) {
        return false;
      }
    }
    for (ValueId& id : new_.inputs) {
      if (id != ir::kAbsent && editor_.shape(id).rank() != 0) id = stored(id);
    }
    return finish();
  }

  bool concatenate() {
    auto& concatenate = std::any_cast<ir::Concatenate&>(new_.attributes);
    for (const ValueId id : old_.inputs) {
      if (editor_.shape(id).rank() != rank()) return false;
      if (!result_.is_image && layouts_.find(id) == nullptr) return false;
    }
    concatenate.axis = stored_axis(concatenate.axis);
    for (ValueId& id : new_.inputs) id = stored(id);
    return finish();
  }

  bool along_axes(const ir::Traits& traits) {
    if (traits.rounds_by_axes && editor_.value(old_.inputs[0]).is_quantized()) return false;
    if (!move_axes(traits.axis_input)) return false;
    if (traits.drops_axes) drop_axes(*editor_.value(new_.inputs[traits.axis_input]).integers());
    return finish_on_first();
  }

  // For an operator whose second input has entries for each axis in turn.
  bool per_axis_table() {
    const ir::Value table = editor_.value(old_.inputs[1]);
    if (!table.data || table.shape.rank() < 1 || table.shape[0] != rank()) return false;
    new_.inputs[1] = editor_.compute(
        ir::kGather, {old_.inputs[1], editor_.integers(inverse(axes_))}, ir::Gather{}, old_.source);
    return finish_on_first();
  }

  bool gather() {
    auto& gather = std::any_cast<ir::Gather&>(new_.attributes);
    const int index_rank = editor_.shape(old_.inputs[1]).rank();
    if (gather.batch_axes != 0 || (index_rank != 0 && index_rank != 1)) return false;
    gather.axis = stored_axis(gather.axis);
    if (index_rank == 0) drop_axes({gather.axis});
    return finish_on_first();
  }

  bool resize() {
    auto& resize = std::any_cast<ir::Resize&>(new_.attributes);
    if (resize.filter != ir::Filter::kNearest || resize.tflite) return false;
    for (int64_t& axis : resize.axes) axis = stored_axis(axis);
    return finish_on_first();
  }

  bool subscript() {
    const auto& masks = std::any_cast<const ir::Slice&>(old_.attributes);
    if (masks.bounds != ir::Slice::Bounds::kSubscript) return false;
    const int64_t entries = editor_.value(old_.inputs[1]).elements();
    const auto is_known = [&](size_t input) { return editor_.value(old_.inputs[input]).data; };
    if (!is_known(1) || !is_known(2) || !is_known(3) || masks.new_axis != 0 || masks.single != 0) {
      return false;
    }
    ir::Slice moved = masks;
    moved.no_begin = moved.no_end = ~0U;
    moved.ellipsis = 0;
    std::vector<std::vector<int64_t>> bounds(3, std::vector<int64_t>(rank(), 1));
    for (int64_t entry = 0, axis = 0; entry < entries; ++entry, ++axis) {
      if ((masks.ellipsis >> entry & 1) != 0) {
        axis += rank() - entries;
        continue;
      }
      const int64_t place = axes_[axis];
      moved.no_begin ^= (~masks.no_begin >> entry & 1) << place;
      moved.no_end ^= (~masks.no_end >> entry & 1) << place;
      for (size_t part = 0; part < bounds.size(); ++part) {
        bounds[part][place] = (*editor_.value(old_.inputs[part + 1]).integers())[entry];
      }
    }
    new_.attributes = moved;
    for (size_t part = 0; part < bounds.size(); ++part) {
      new_.inputs[part + 1] = editor_.integers(bounds[part]);
    }
    return finish_on_first();
  }

  bool shape_of() {
    const ValueId sizes = editor_.compute(ir::kShapeOf, {result_.stored}, {}, old_.source,
                                          editor_.value(old_.outputs[0]));
    editor_.emit({&ir::kGather,
                  {sizes, editor_.integers(axes_)},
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
    const ir::Value listed = editor_.value(old_.inputs[input]);
    std::optional<std::vector<int64_t>> axes = listed.integers();
    if (!axes) return false;
    for (int64_t& axis : *axes) axis = stored_axis(axis);
    new_.inputs[input] = editor_.add(ir::make_constant(ir::Type::kS64, listed.shape, axes->data()));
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
      editor_.emit(std::move(new_));
      return true;
    }
    for (ValueId& id : new_.outputs) id = editor_.add(editor_.value(id));
    editor_.emit(new_);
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
  Editor& editor_;
  Layouts& layouts_;
};

// The operand that the others should be stored like: of the highest rank, and then the fewest axes
// of size 1.
const Deferred* leading_operand(const ir::Node& node, const Editor& editor,
                                const Layouts& layouts) {
  const Deferred* lead = nullptr;
  std::pair<size_t, int64_t> best;
  for (const ValueId id : node.inputs) {
    const Deferred* deferred = layouts.find(id);
    if (deferred == nullptr) continue;
    const ir::Shape shape = editor.shape(id);
    const std::pair<size_t, int64_t> merit{deferred->axes.size(), -std::ranges::count(shape, 1)};
    if (lead != nullptr && merit <= best) continue;
    lead = deferred;
    best = merit;
  }
  return lead;
}

}  // namespace

bool rewrite_on_stored(const ir::Node& node, Editor& editor, Layouts& layouts) {
  for (const ValueIds* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) {
      if (id == ir::kAbsent) continue;
      const ir::Value& value = editor.value(id);
      if (value.quantization.is_per_axis() || ir::bit_width(value.type) < 8) return false;
    }
  }
  const ir::Op* op = node.op;
  const ir::Traits traits = ir::traits_of(node);
  if (traits.elementwise || op == &ir::kConcatenate) {
    StoredNode stored(node, *leading_operand(node, editor, layouts), editor, layouts);
    return traits.elementwise ? stored.elementwise() : stored.concatenate();
  }

  // Only with a rank have the rules checked the node's axes.
  const Deferred* first = layouts.find(node.inputs[0]);
  const auto is_ranked = [&](ValueId id) {
    return id == ir::kAbsent || editor.shape(id).has_rank();
  };
  if (first == nullptr || !std::ranges::all_of(node.inputs, is_ranked)) return false;
  if (op == &ir::kReshape || op == &ir::kSqueeze || op == &ir::kExpandDimensions) {
    return reshape_stored(node, editor, layouts);
  }
  if (op == &ir::kChooseScale) {
    editor.emit({op, {first->stored}, node.outputs, node.attributes, {}, node.source});
    return true;
  }
  StoredNode stored(node, *first, editor, layouts);
  if (traits.axis_input != 0) return stored.along_axes(traits);
  if (traits.has_axis_table) return stored.per_axis_table();
  if (op == &ir::kSlice) return stored.subscript();
  if (op == &ir::kGather) return stored.gather();
  if (op == &ir::kResize) return stored.resize();
  return op == &ir::kShapeOf && stored.shape_of();
}

}  // namespace npu::passes
