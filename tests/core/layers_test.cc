#include <vector>

#include "ir/ops/normalize.h"
#include "ir/ops/recurrent.h"
#include "ir/ops/resize.h"
#include "ir/ops/sample.h"
#include "support.h"

namespace npu::test {
namespace {

ir::Value reals_of(Random& random, const ir::Shape& shape, double magnitude = 1) {
  return random.tensor(ir::Type::kF32, shape, {}, magnitude);
}

int64_t near_whole_vectors(Random& random) {
  return random.pick({2, 4, 8, 16, 32, 48, 256}) + random.integer(-1, 1);
}

TEST_CASE("fast layer and group normalization match the reference") {
  for (int seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t length = near_whole_vectors(random);
    const auto row = [&] { return random.chance() ? reals_of(random, {length}) : ir::Value{}; };
    const std::vector<ir::Value> inputs{reals_of(random, {2, random.integer(1, 300), length}),
                                        row(), row()};
    check_fast({.op = &ir::kLayerNormalize,
                .inputs = inputs,
                .attributes = ir::LayerNormalize{1e-3F, random.chance()}});
    check_fast({.op = &ir::kGroupNormalize,
                .inputs = inputs,
                .attributes = ir::GroupNormalize{1e-3F, random.integer(0, 1)}});
  }
}

TEST_CASE("fast resampling matches the reference") {
  for (int seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const ir::Shape shape{2, random.integer(1, 9), random.integer(1, 9),
                          near_whole_vectors(random)};
    const std::vector<int64_t> sizes{random.integer(1, 12), random.integer(1, 12)};
    const ir::Resize resize{.axes = {random.integer(0, 1), random.integer(2, 3)},
                            .filter = random.pick({ir::Filter::kLinear, ir::Filter::kCubic}),
                            .antialias = random.chance(),
                            .excludes_outside = random.chance()};
    check_fast({.op = &ir::kResize,
                .inputs = {reals_of(random, shape), ir::make_integers(sizes)},
                .attributes = resize});
  }
}

TEST_CASE("sampling at places from data matches the reference") {
  using Outside = ir::SampleGrid::Outside;
  for (int seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const ir::Value image = reals_of(
        random, {2, random.integer(1, 6), random.integer(1, 6), near_whole_vectors(random)});
    const ir::SampleGrid sample{
        random.pick({ir::Filter::kNearest, ir::Filter::kLinear, ir::Filter::kCubic}),
        random.pick({Outside::kZero, Outside::kEdge, Outside::kMirror}), random.chance()};
    check_fast({.op = &ir::kSampleGrid,
                .inputs = {image, reals_of(random, {2, 5, 7, 2}, random.pick({1.0, 3.0, 1e30}))},
                .attributes = sample});
    const std::vector<int64_t> samples{1, 0, 1};
    check_fast({.op = &ir::kAlignRegions,
                .inputs = {image, reals_of(random, {3, 4}, 9), ir::make_integers(samples)},
                .attributes = ir::AlignRegions{.rows = 2,
                                               .columns = 3,
                                               .samples = random.integer(0, 5),
                                               .half_pixel = random.chance()}});
  }
}

TEST_CASE("fast recurrent layers match the reference") {
  using Cell = ir::Recurrent::Cell;
  using Function = ir::Recurrent::GateActivation::Function;
  for (int seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    ir::Recurrent layer{.cell = random.pick({Cell::kPlain, Cell::kGru, Cell::kLstm}),
                        .direction = ir::Recurrent::Direction::kBoth,
                        .resets_sum = random.chance()};
    for (int64_t index = 0; index < 2 * layer.activations_each(); ++index) {
      const bool is_gate = index % layer.activations_each() == 0;
      layer.activations.push_back({is_gate ? Function::kLogistic : Function::kTanh});
    }
    const int64_t cells = random.integer(1, 70);
    const int64_t rows = layer.gates() * cells;
    check_fast(
        {.op = &ir::kRecurrent,
         .inputs = {reals_of(random, {3, random.integer(1, 5), 7}), reals_of(random, {2, rows, 7}),
                    reals_of(random, {2, rows, cells}, 0.2), reals_of(random, {2, 2 * rows})},
         .outputs = {{}, {}, {}},
         .attributes = layer,
         .fed = random.pick({1U, 15U})});
  }
}

}  // namespace
}  // namespace npu::test
