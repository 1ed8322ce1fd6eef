#include "ir/ops/indexing.h"
#include "ir/ops/slice.h"
#include "passes/fusion/patterns.h"

namespace npu::passes {

bool slice_instead_of_gather(const ir::Node& node, Editor& editor) {
  if (node.op != &ir::kGather) return false;
  const auto& gather = std::any_cast<const ir::Gather&>(node.attributes);
  const ir::Value input = editor.value(node.inputs[0]);
  const ir::Value indices = editor.value(node.inputs[1]);
  if (!indices.data || indices.shape.rank() != 0 || gather.batch_axes != 0 ||
      !input.shape.has_rank() || input.quantization.is_per_axis() ||
      ir::bit_width(input.type) < 8) {
    return false;
  }
  const int axis = input.shape.checked_axis(gather.axis);
  const int64_t size = input.shape[axis];
  const int64_t index = indices.integers()->front();
  // One that may be out of range is left to the kernel that reports it.
  if (size == ir::kDynamic || index >= size || index < (gather.wraps_negative ? -size : 0)) {
    return false;
  }

  const ValueId begin = editor.integers(std::vector<int64_t>(axis + 1, index));
  const ValueId step = editor.integers(std::vector<int64_t>(axis + 1, 1));
  const uint32_t single = uint32_t{1} << axis;
  editor.emit({&ir::kSlice,
               {node.inputs[0], begin, begin, step},
               node.outputs,
               ir::Slice{.no_begin = ~single, .no_end = ~single, .single = single},
               {},
               node.source});
  return true;
}

}  // namespace npu::passes
