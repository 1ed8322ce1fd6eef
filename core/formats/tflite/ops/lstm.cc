#include "ir/ops/lstm.h"

#include "formats/tflite/operator_reader.h"
#include "formats/tflite/tensor.h"

namespace npu::tflite {
namespace {

void import_lstm(OperatorReader& reader) {
  const auto& options = reader.options<schema::LstmOptions>();
  require_support(!options.diagonal_recurrence(), "its recurrent weights are diagonal");
  SubgraphReader& subgraph = reader.subgraph();
  ir::Lstm lstm{.cell_limit = options.cell_clip(),
                .projection_limit = options.projection_clip(),
                .time_major = options.time_major(),
                .asymmetric_inputs = options.asymmetric_inputs()};
  std::vector<ir::ValueId> inputs = reader.inputs();
  if (reader.value(reader.input(ir::Lstm::kSequence)).type == ir::Type::kF32) {
    lstm.uses_tanh = options.activation() == schema::Fused::TANH;
    if (!lstm.uses_tanh) lstm.activation = to_activation(options.activation());
    for (ir::ValueId& id : inputs) {
      if (id == ir::kAbsent || !reader.value(id).is_quantized() || !reader.value(id).data) continue;
      id = reader.add(as_symmetric_weights(reader.value(id)));
    }
  } else if (const auto inner = to_integers(reader.source().intermediates()); inner.size() == 5) {
    lstm.hidden = reader.value(subgraph.value_of(inner[4])).quantization;
  }

  std::vector<ir::ValueId> outputs{reader.output()};
  for (const int state : {ir::Lstm::kFirstOutput, ir::Lstm::kFirstCells}) {
    reader.input(state);
    Variable* variable = subgraph.variable_in(reader.source().inputs()->Get(state));
    require(variable != nullptr, "input ", state, " is not a variable");
    outputs.push_back(subgraph.next_value(variable));
  }
  reader.emit(ir::kLstm, std::move(inputs), std::move(outputs), lstm);
}

}  // namespace

OperatorRows lstm_operators() {
  return {{"UNIDIRECTIONAL_SEQUENCE_LSTM",
           "f32, with f32 or s8 weights; s8 without layer normalization; constant weights",
           import_lstm}};
}

}  // namespace npu::tflite
