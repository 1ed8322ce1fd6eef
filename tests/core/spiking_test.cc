#include "ir/ops/spiking.h"

#include "support.h"

namespace npu::test {
namespace {

// A series in which about this share of the values are not zero.
ir::Value spike_series(Random& random, int64_t width, double activity) {
  ir::Value series =
      random.tensor(ir::Type::kF32, {random.integer(1, 12), random.integer(1, 4), width}, {}, 3);
  for (int64_t index = 0; index < series.elements(); ++index) {
    if (!random.chance(activity)) series.data->data<float>()[index] = 0;
  }
  return series;
}

TEST_CASE("matrices of synapses give the reference's bits, sparse or dense") {
  Random random(1);
  for (const int64_t outputs : {1, 4, 7, 16, 17, 33, 48, 64, 65, 130}) {
    for (const double activity : {0.0, 0.1, 1.0}) {
      const auto depth = random.pick<int64_t>({1, 3, 16, 63, 64, 150});
      check_fast({.op = &ir::kSynapses,
                  .inputs = {spike_series(random, depth * random.integer(1, 2), activity),
                             random.tensor(ir::Type::kF32, {outputs, depth, 1, 1}),
                             random.tensor(ir::Type::kF32, {outputs})},
                  .attributes = ir::Synapses{.channels = depth}},
                 0);
    }
  }
}

TEST_CASE("convolutions of spikes give the reference's bits") {
  Random random(2);
  const auto slide = [&] {
    return ir::Slide{random.integer(1, 3), random.integer(1, 2), random.chance(0.2),
                     random.integer(0, 3), random.integer(0, 3)};
  };
  for (int round = 0; round < 40; ++round) {
    const int64_t groups = random.integer(1, 3);
    const int64_t inputs = random.integer(1, 4);
    const int64_t outputs = groups * random.pick<int64_t>({1, 4, 8, 12, 16, 32, 35, 64});
    const ir::Synapses synapses{groups * inputs, random.integer(5, 7), random.integer(5, 7),
                                random.chance(), ir::Window{slide(), slide()}};
    const int64_t image = synapses.channels * synapses.rows * synapses.columns;
    check_fast({.op = &ir::kSynapses,
                .inputs = {spike_series(random, image, 0.2),
                           random.tensor(ir::Type::kF32, {outputs, inputs, random.integer(1, 3),
                                                          random.integer(1, 3)}),
                           random.tensor(ir::Type::kF32, {outputs})},
                .attributes = synapses},
               0);
  }
}

TEST_CASE("neurons give the reference's bits") {
  using ir::Neurons;
  Random random(3);
  for (int round = 0; round < 60; ++round) {
    const Neurons neurons{static_cast<Neurons::Dynamics>(round % 3),
                          static_cast<Neurons::Reset>(round % 5)};
    const auto width = random.pick<int64_t>({1, 7, 16, 37, 512, 530});
    Problem problem{.op = &ir::kNeurons,
                    .inputs = {spike_series(random, width, 0.7),
                               random.tensor(ir::Type::kF32,
                                             {Neurons::kParameters, random.chance() ? width : 1})},
                    .attributes = neurons,
                    .fed = ir::input_mask({0, 2, 3})};
    const int64_t batch = random.chance() ? problem.inputs[0].shape[1] : 0;
    for (size_t state = 0; state < neurons.state_count(); ++state) {
      problem.inputs.push_back(random.tensor(ir::Type::kF32, {batch, width}));
    }
    problem.outputs.resize(neurons.state_count() + random.integer(1, 2));
    check_fast(problem, 0);
  }
}

}  // namespace
}  // namespace npu::test
