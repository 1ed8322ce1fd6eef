#include "ir/ops/recurrent.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "formats/onnx/choice.h"
#include "formats/onnx/operators.h"

namespace npu::onnx {
namespace {

using ir::Recurrent;
using GateActivation = Recurrent::GateActivation;

struct ActivationForm {
  GateActivation defaults;
  // How many of alpha and beta it takes.
  int parameters = 0;
};

ActivationForm activation_form(std::string_view name) {
  using Function = GateActivation::Function;
  // Exporters do not agree on the case.
  std::string lower(name);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return meaning_of<ActivationForm>("activation", lower,
                                    {{"sigmoid", {{Function::kLogistic}}},
                                     {"tanh", {{Function::kTanh}}},
                                     {"relu", {{Function::kRelu}}},
                                     {"affine", {{Function::kAffine, 1, 0}, 2}},
                                     {"leakyrelu", {{Function::kLeakyRelu, 0.01F}, 1}},
                                     {"thresholdedrelu", {{Function::kThresholdedRelu, 1}, 1}},
                                     {"scaledtanh", {{Function::kScaledTanh, 1, 1}, 2}},
                                     {"hardsigmoid", {{Function::kHardSigmoid, 0.2F, 0.5F}, 2}},
                                     {"elu", {{Function::kElu, 1}, 1}},
                                     {"softsign", {{Function::kSoftsign}}},
                                     {"softplus", {{Function::kSoftplus}}}});
}

std::vector<GateActivation> read_activations(const NodeReader& reader, const Recurrent& layer) {
  std::vector<std::string_view> names = reader.get_texts("activations");
  const bool is_plain = layer.cell == Recurrent::Cell::kPlain;
  const int64_t count = layer.directions() * layer.activations_each();
  if (names.empty()) {
    for (int64_t index = 0; index < count; ++index) {
      names.emplace_back(index % layer.activations_each() == 0 && !is_plain ? "sigmoid" : "tanh");
    }
  }
  // RNN's default lists two, however many directions there are.
  if (is_plain && names.size() == 2) names.resize(count);

  const std::vector<float> alphas = reader.get_reals("activation_alpha");
  const std::vector<float> betas = reader.get_reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<GateActivation> activations;
  for (const std::string_view name : names) {
    ActivationForm form = activation_form(name);
    if (form.parameters >= 1 && alpha != alphas.end()) form.defaults.alpha = *alpha++;
    if (form.parameters >= 2 && beta != betas.end()) form.defaults.beta = *beta++;
    activations.push_back(form.defaults);
  }
  return activations;
}

// Stored as [directions, depth, gates], with a scale for each direction or also for each gate.
Id widened_weights(NodeReader& reader, size_t weights, size_t scales) {
  const auto real = [&](size_t input) { return reader.cast(reader.input(input), Type::kF32); };
  const auto by_column = [&](size_t input) { return reader.reshape(real(input), {0, 1, -1}); };
  const Id centred = reader.minus(real(weights), by_column(scales + 1));
  return reader.transpose(reader.times(centred, by_column(scales)), {0, 2, 1});
}

template <Recurrent::Cell kCell, bool kIsQuantized = false>
void import_recurrent(NodeReader& reader) {
  using Direction = Recurrent::Direction;
  Recurrent layer{.cell = kCell,
                  .direction = read_choice<Direction>(reader, "direction",
                                                      {{"forward", Direction::kForward},
                                                       {"reverse", Direction::kBackward},
                                                       {"bidirectional", Direction::kBoth}}),
                  .limit = reader.get_real("clip", 0.0F),
                  .couples_gates = reader.get_flag("input_forget"),
                  .resets_sum = reader.get_flag("linear_before_reset")};
  layer.activations = read_activations(reader, layer);

  const bool is_batch_first = reader.get_flag("layout");
  const auto swap_if_batch_first = [&](Id id) {
    return is_batch_first && id != ir::kAbsent ? reader.transpose(id, {1, 0, 2}) : id;
  };
  const bool is_lstm = kCell == Recurrent::Cell::kLstm;
  Ids inputs(is_lstm ? Recurrent::kInputs : Recurrent::kFirstCells);
  for (size_t input = 0; input < inputs.size(); ++input) {
    inputs[input] = reader.optional_input(input);
    if (input == Recurrent::kSequence || input == Recurrent::kFirstOutput ||
        input == Recurrent::kFirstCells) {
      inputs[input] = swap_if_batch_first(inputs[input]);
    }
  }
  if (kIsQuantized) {
    inputs[1] = widened_weights(reader, 1, 8);
    inputs[2] = widened_weights(reader, 2, 10);
  }
  const Ids outputs = reader.compute_all(ir::kRecurrent, inputs, layer, {{}, {}, {}});
  const int64_t cells = reader.shape(outputs[1])[2];
  require(ir::compatible(cells, reader.get_integer("hidden_size", cells)), "its hidden_size is ",
          reader.get_integer("hidden_size", cells), ", and its weights are for ", cells);
  reader.give(is_batch_first ? reader.move_axis(outputs[0], 2, 0, 4) : outputs[0]);
  reader.give(swap_if_batch_first(outputs[1]), 1);
  if (is_lstm) reader.give(swap_if_batch_first(outputs[2]), 2);
}

}  // namespace

OperatorRows recurrent_operators() {
  return {
      {"GRU",
       "activation_alpha activation_beta activations clip direction hidden_size layout "
       "linear_before_reset",
       "", import_recurrent<Recurrent::Cell::kGru>},
      {"LSTM",
       "activation_alpha activation_beta activations clip direction hidden_size input_forget "
       "layout",
       "", import_recurrent<Recurrent::Cell::kLstm>},
      {"com.microsoft.DynamicQuantizeLSTM",
       "activation_alpha activation_beta activations clip direction hidden_size input_forget",
       "In f32, on weights that are widened at load",
       import_recurrent<Recurrent::Cell::kLstm, true>},
      {"RNN", "activation_alpha activation_beta activations clip direction hidden_size layout", "",
       import_recurrent<Recurrent::Cell::kPlain>},
  };
}

}  // namespace npu::onnx
