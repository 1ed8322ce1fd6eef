#include "ir/ops/spiking.h"

#include <algorithm>

namespace npu::ir {
namespace {

void gives_only_floats(Operands& operands) {
  for (size_t output = 0; output < operands.out.size(); ++output) {
    operands.gives(Type::kF32, output);
  }
}

void takes_and_gives_floats(Operands& operands) {
  for (size_t input = 0; input < operands.in.size(); ++input) {
    if (operands.in[input].is_present()) operands.supports(input, "an input", {Type::kF32});
  }
  gives_only_floats(operands);
}

const Shape& series_shape(const Operands& operands, size_t input = 0) {
  operands.requires_rank(input, "a series", 3);
  const Shape& shape = operands.in[input].shape;
  require(shape[2] > 0, "a series must have a fixed width, got ", shape);
  return shape;
}

// The shape of the state after this run.
Shape next_state_shape(const Operands& operands, size_t input) {
  operands.requires_rank(input, "a state", 2);
  const Shape& state = operands.in[input].shape;
  const int64_t batch = operands.in[0].shape[1];
  require(state[1] > 0, "a state must have a fixed width, got ", state);
  require(state[0] == 0 || compatible(state[0], batch), "the job's state is for a batch of ",
          state[0], ", and this run has a batch of ", batch, "; reset the job first");
  return {batch, state[1]};
}

void synapses_shape(Operands& operands) {
  const auto& synapses = operands.attributes<Synapses>();
  const Shape& series = series_shape(operands);
  operands.requires_rank(1, "its weights", 4);
  const Shape& weights = operands.in[1].shape;
  const int64_t image = Shape{synapses.channels, synapses.rows, synapses.columns}.elements();
  require(image > 0 && series[2] % image == 0, "its input of ", series, " has no whole images");
  require(weights.elements() > 0 && synapses.channels % weights[1] == 0 &&
              weights[0] % (synapses.channels / weights[1]) == 0,
          "its weights of ", weights, " do not fit ", counted(synapses.channels, "channel"));
  require(operands.in[2].shape == Shape{weights[0]}, "its bias is ", operands.in[2]);
  const Shape sample{
      series[2] / image, sweep(synapses.window.rows, synapses.rows, weights[2]).output,
      sweep(synapses.window.columns, synapses.columns, weights[3]).output, weights[0]};
  check_size(sample);
  operands.out[0].shape = {series[0], series[1], sample.elements()};
}

void neurons_shape(Operands& operands) {
  const size_t states = operands.attributes<Neurons>().state_count();
  const Shape& series = series_shape(operands);
  const Shape& parameters = operands.in[1].shape;
  require(parameters == Shape{Neurons::kParameters, series[2]} ||
              parameters == Shape{Neurons::kParameters, 1},
          "its parameters are ", parameters, ", for a series of ", series);
  require(operands.out.size() == 1 + states || operands.out.size() == 2 + states, "it has ",
          counted(operands.out.size(), "output"));
  for (Value& output : operands.out) output.shape = series;
  for (size_t state = 0; state < states; ++state) {
    const Shape next = next_state_shape(operands, 2 + state);
    require(next[1] == series[2], "its state is ", next, ", for a series of ", series);
    operands.out[1 + state].shape = next;
  }
}

void delay_type(Operands& operands) {
  operands.supports(0, "its input", {Type::kF32});
  operands.supports(1, "its lags", {Type::kS32});
  operands.supports(2, "its history", {Type::kF32});
  gives_only_floats(operands);
}

void delay_shape(Operands& operands) {
  const Shape& series = series_shape(operands);
  const Shape history = next_state_shape(operands, 2);
  const auto lags = operands.in[1].integers();
  const auto fits = [&](int64_t lag) { return lag >= 0 && lag <= history[1] / series[2]; };
  require(lags && std::ssize(*lags) == series[2] && history[1] % series[2] == 0 &&
              std::all_of(lags->begin(), lags->end(), fits),
          "its lags do not fit a series of ", series, " and a history of ", history);
  operands.out[0].shape = series;
  operands.out[1].shape = history;
}

void as_series_shape(Operands& operands) {
  const Shape& like = operands.in[1].shape;
  require(like.rank() >= 2, "a series has steps and a batch, got ", like);
  Shape shape = like.slice(0, 2);
  for (const int64_t size : operands.attributes<AsSeries>().sample) shape.push_back(size);
  require(compatible(shape.elements(), operands.in[0].elements()), "it cannot make ", shape,
          " from ", operands.in[0].shape);
  operands.out[0].shape = shape;
}

void scan_shape(Operands& operands) {
  const size_t states = operands.attributes<Scan>().states;
  const std::vector<Graph>& subgraphs = operands.node->subgraphs;
  require(subgraphs.size() == 1 && subgraphs[0].inputs.size() == operands.in.size() &&
              subgraphs[0].outputs.size() == operands.out.size() && states < operands.in.size() &&
              states <= operands.out.size(),
          "its subgraph does not match its inputs and outputs");
  const Graph& body = subgraphs[0];
  const Shape& first = series_shape(operands);
  for (size_t input = 0; input + states < operands.in.size(); ++input) {
    const Shape wanted{first[0], first[1], body.values[body.inputs[input]].shape[-1]};
    require(compatible(series_shape(operands, input), wanted), "series ", input, " is ",
            operands.in[input].shape, ", not ", wanted);
  }
  for (size_t output = 0; output < operands.out.size(); ++output) {
    const size_t from_end = operands.out.size() - output;
    operands.out[output].shape =
        from_end <= states ? next_state_shape(operands, operands.in.size() - from_end)
                           : Shape{first[0], first[1], body.values[body.outputs[output]].shape[-1]};
  }
}

}  // namespace

const Op kSynapses{
    .name = "synapses",
    .min_inputs = 3,
    .type_rule = takes_and_gives_floats,
    .shape_rule = synapses_shape,
};

const Op kNeurons{
    .name = "neurons",
    .min_inputs = 3,
    .max_inputs = 4,
    .outputs = kAnyCount,
    .type_rule = takes_and_gives_floats,
    .shape_rule = neurons_shape,
};

const Op kDelay{
    .name = "delay",
    .min_inputs = 3,
    .outputs = 2,
    .type_rule = delay_type,
    .shape_rule = delay_shape,
};

const Op kAsSeries{
    .name = "as_series",
    .min_inputs = 2,
    .type_rule = moves_first_input,
    .shape_rule = as_series_shape,
};

const Op kScan{
    .name = "scan",
    .max_inputs = kAnyCount,
    .outputs = kAnyCount,
    .type_rule = takes_and_gives_floats,
    .shape_rule = scan_shape,
};

}  // namespace npu::ir
