#include "formats/tflite/operator_reader.h"

#include <algorithm>
#include <utility>

#include "formats/tflite/tensor.h"

namespace npu::tflite {

OperatorReader::OperatorReader(SubgraphReader& subgraph, const schema::Operator& op,
                               ir::Source source)
    : subgraph_(subgraph), op_(op), source_(std::move(source)) {
  subgraph.file().spend_on_entries((size_of(op.inputs()) + size_of(op.outputs())) *
                                   File::kBytesPerEntry);
  for (const int64_t tensor : to_integers(op.inputs())) {
    inputs_.push_back(tensor == -1 ? ir::kAbsent : subgraph.value_of(tensor));
  }
  for (const int64_t tensor : to_integers(op.outputs())) {
    outputs_.push_back(subgraph.place_for(tensor));
  }
}

ir::ValueId OperatorReader::optional_input(size_t index) const {
  return index < inputs_.size() ? inputs_[index] : ir::kAbsent;
}

ir::ValueId OperatorReader::input(size_t index) const {
  require(optional_input(index) != ir::kAbsent, "input ", index, " is missing");
  return inputs_[index];
}

ir::ValueId OperatorReader::output(size_t index) const {
  require(index < outputs_.size(), "output ", index, " is missing");
  return outputs_[index];
}

std::span<const std::byte> OperatorReader::custom_options() const {
  return subgraph_.file().payload(op_.custom_options(), op_.custom_options_offset(),
                                  op_.custom_options_size());
}

ir::Node& OperatorReader::emit(const ir::Op& op, std::vector<ir::ValueId> inputs,
                               std::vector<ir::ValueId> outputs, std::any attributes) {
  return nodes_.emplace_back(
      ir::Node{&op, std::move(inputs), std::move(outputs), std::move(attributes), {}, source_});
}

ir::Node& OperatorReader::emit(const ir::Op& op, std::any attributes) {
  return emit(op, inputs_, outputs_, std::move(attributes));
}

ir::ValueId OperatorReader::compute(const ir::Op& op, std::vector<ir::ValueId> inputs,
                                    std::any attributes) {
  const ir::ValueId result = add({});
  emit(op, std::move(inputs), {result}, std::move(attributes));
  return result;
}

void OperatorReader::splice(ir::Graph graph, const std::vector<ir::ValueId>& inputs,
                            const std::vector<ir::ValueId>& outputs) {
  require(graph.outputs.size() == outputs.size(), "it has ", counted(outputs.size(), "output"),
          ", not ", graph.outputs.size());
  has_spliced_ = true;
  const auto first = static_cast<ir::ValueId>(subgraph_.editor().value_count());
  for (ir::Value& value : graph.values) add(std::move(value));
  for (size_t index = 0; index < inputs.size(); ++index)
    emit(ir::kIdentity, {inputs[index]}, {first + graph.inputs[index]});
  for (ir::Node& node : graph.nodes) {
    for (auto* ids : {&node.inputs, &node.outputs}) {
      for (ir::ValueId& id : *ids) id += id == ir::kAbsent ? 0 : first;
    }
    nodes_.push_back(std::move(node));
  }
  for (size_t index = 0; index < outputs.size(); ++index)
    emit(ir::kIdentity, {first + graph.outputs[index]}, {outputs[index]});
}

void OperatorReader::lower(Lowering write, const std::vector<ir::ValueId>& outputs) {
  lowering::Draft draft(subgraph_.file().request());
  Emitter emitter(draft, source_);
  Ids given;
  std::vector<ir::ValueId> fed;
  for (const ir::ValueId id : inputs_) {
    if (id == ir::kAbsent || value(id).data) {
      given.push_back(id == ir::kAbsent ? id : draft.add_constant(value(id)));
      continue;
    }
    // The option "shapes" may change any size that the file declares.
    const schema::Tensor* declared = subgraph_.tensor(id);
    const int rank = declared != nullptr ? read_declaration(*declared).example.rank() : -1;
    given.push_back(draft.add_input(
        {value(id).type, rank < 0 ? ir::Shape::unranked() : ir::Shape::dynamic(rank)}));
    fed.push_back(id);
  }
  ir::Graph graph = draft.finish(write(emitter, given));
  subgraph_.file().spend_on_entries(std::ssize(graph.values) * File::kBytesPerEntry);
  splice(std::move(graph), fed, outputs.empty() ? outputs_ : outputs);
}

const void* OperatorReader::empty_table() {
  // A list of no fields (its own size, the table's size), then a table that points back at it.
  static constexpr struct {
    uint16_t fields[2] = {4, 4};
    int32_t table = 4;
  } kEmpty;
  return &kEmpty.table;
}

ir::Activation to_activation(schema::Fused activation) {
  switch (activation) {
    case schema::Fused::NONE:
      return ir::kNoActivation;
    case schema::Fused::RELU:
      return ir::kRelu;
    case schema::Fused::RELU_N1_TO_1:
      return ir::kReluMinus1To1;
    case schema::Fused::RELU6:
      return ir::kRelu6;
    default:
      fail(ErrorKind::kUnsupported, "its fused activation is number ", static_cast<int>(activation),
           ", not one of the RELUs");
  }
}

ir::Slide to_slide(schema::Padding padding, int64_t stride, int64_t dilation) {
  require(padding == schema::Padding::SAME || padding == schema::Padding::VALID,
          "its padding is number ", static_cast<int>(padding), ", not SAME or VALID");
  return {.stride = stride, .dilation = dilation, .same_padding = padding == schema::Padding::SAME};
}

const OperatorRows& all_operators() {
  static const OperatorRows& rows = *[] {
    // Never freed: a thread may still be loading when the host exits.
    auto* all = new OperatorRows;
#define NPU_OPERATOR_FAMILY(family) \
  for (const OperatorRow& row : family()) all->push_back(row);
#include "formats/tflite/ops/registry.inc"
#undef NPU_OPERATOR_FAMILY
    std::sort(all->begin(), all->end(), [](const OperatorRow& a, const OperatorRow& b) {
      return std::string_view(a.name) < b.name;
    });
    return all;
  }();
  return rows;
}

const OperatorRow* find_operator(std::string_view name, bool is_custom) {
  for (const OperatorRow& row : all_operators()) {
    if (row.name == name && row.is_custom == is_custom) return &row;
  }
  return nullptr;
}

}  // namespace npu::tflite
