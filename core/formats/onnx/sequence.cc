#include "formats/onnx/sequence.h"

#include "formats/onnx/tensor.h"
#include "ir/ops/control.h"

namespace npu::onnx {
namespace {

// An empty sequence, whose items are unranked, agrees with any.
ir::Shape either_item(const ir::Shape& first, const ir::Shape& second) {
  if (!first.has_rank() || !second.has_rank()) return first.has_rank() ? first : second;
  require_support(first.rank() == second.rank(),
                  "a sequence whose length is not known at load holds tensors of different ranks");
  return ir::either(first, second);
}

ir::Shape item_shape(const Emitter& emit, const Operand& sequence) {
  ir::Shape item = sequence.item;
  for (const Id part : sequence.form == Form::kList ? sequence.parts : Ids()) {
    emit.rank(part);
    item = either_item(item, emit.shape(part));
  }
  return item;
}

void require_passable(const Operand& operand) {
  require_support(operand.form != Form::kEmptyOptional,
                  "only a run could tell whether an optional is empty");
  require_support(operand.form != Form::kClassNames, "it passes strings");
}

}  // namespace

Operand packed(Emitter& emit, const Operand& sequence) {
  require(sequence.is_sequence(), "it takes a sequence");
  if (sequence.form == Form::kPacked) return sequence;
  const Id nothing =
      emit.constant(ir::make_constant(computed_type(sequence.source_type), {0}, nullptr));
  Ids parts[kSequenceParts] = {{nothing}, {emit.integers({})}, {emit.integers({})}};
  for (const Id item : sequence.parts) {
    parts[kItemElements].push_back(emit.reshape(item, {-1}));
    parts[kItemCounts].push_back(emit.shape_of(parts[kItemElements].back()));
    parts[kItemSizes].push_back(emit.shape_of(item));
  }
  Operand result{.source_type = sequence.source_type,
                 .form = Form::kPacked,
                 .item = item_shape(emit, sequence)};
  for (const Ids& pieces : parts) result.parts.push_back(emit.concatenate(pieces));
  return result;
}

std::vector<Operand> as_tensors(Emitter& emit, const std::vector<Operand>& operands) {
  std::vector<Operand> tensors;
  for (const Operand& operand : operands) {
    require_passable(operand);
    if (!operand.is_sequence()) tensors.push_back(operand);
    for (const Id part : operand.is_sequence() ? packed(emit, operand).parts : Ids())
      tensors.push_back({part, emit.type(part)});
  }
  return tensors;
}

std::vector<Operand> regrouped(const std::vector<Operand>& tensors,
                               const std::vector<Operand>& like) {
  std::vector<Operand> operands;
  for (size_t next = 0; next < tensors.size();) {
    if (operands.size() >= like.size() || !like[operands.size()].is_sequence()) {
      operands.push_back(tensors[next++]);
      continue;
    }
    Operand& sequence = operands.emplace_back(like[operands.size()]);
    sequence.parts.clear();
    while (sequence.parts.size() < kSequenceParts) sequence.parts.push_back(tensors.at(next++).id);
  }
  return operands;
}

Operand either_form(const Emitter& first_emit, const Operand& first, const Emitter& second_emit,
                    const Operand& second) {
  require_passable(first);
  require_passable(second);
  require(first.is_sequence() == second.is_sequence(), "a sequence takes the place of a tensor");
  if (!first.is_sequence()) return {};
  return {.source_type = first.source_type,
          .form = Form::kPacked,
          .item = either_item(item_shape(first_emit, first), item_shape(second_emit, second))};
}

}  // namespace npu::onnx
