// Steps that run as a chain must give the bytes that they give apart. The oracle is the same graph
// with every value as an output, which keeps each in memory of its own.

#include <algorithm>

#include "backends/cpu/engine/program.h"
#include "ir/editor.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/ops/pool.h"
#include "support.h"

namespace npu::test {
namespace {

// Builds a line of layers over images of one type.
class Layers {
 public:
  Layers(Random& random, ir::Type type, const ir::Shape& shape)
      : random_(random), type_(type), input_(random.tensor(type, shape, scaling(0.02F))) {
    last_ = editor_.add_input(ir::make_value(type, shape, input_.quantization));
  }

  const ir::Value& input() const { return input_; }
  ir::ValueId last() const { return last_; }
  ir::Shape shape(ir::ValueId id) const { return editor_.shape(id); }

  void convolve(int64_t outputs, int64_t taps = 1, ir::Slide slide = {.same_padding = true}) {
    emit(ir::kConvolution, {last_, weights({outputs, taps, taps, shape(last_)[3]})},
         ir::Linear{.window = {slide, slide}});
  }
  void convolve_depthwise(int64_t taps, ir::Slide slide) {
    emit(ir::kDepthwiseConvolution, {last_, weights({1, taps, taps, shape(last_)[3]})},
         ir::Linear{.window = {slide, slide}});
  }
  void pool(int64_t taps, int64_t stride) {
    const ir::Pool::Axis axis{{.stride = stride, .same_padding = true}, taps};
    emit(ir::kPool, {last_}, ir::Pool{ir::PoolFunction::kMax, {axis, axis}});
  }
  void activate() {
    emit(ir::kUnary, {last_}, ir::Unary{.function = ir::UnaryFunction::kLeakyRelu, .alpha = 0.3F});
  }
  void add(ir::ValueId other) {
    emit(ir::kBinary, {other, last_}, ir::Binary{ir::BinaryFunction::kAdd});
  }
  void join(ir::ValueId other) { emit(ir::kConcatenate, {other, last_}, ir::Concatenate{3}); }

  ir::Graph finish(bool shows_all) const {
    ir::Editor editor = editor_;
    editor.mark_output(last_);
    for (const ir::Node& node : editor_.nodes()) {
      if (shows_all && node.outputs[0] != last_) editor.mark_output(node.outputs[0]);
    }
    return editor.finish();
  }

 private:
  ir::Quantization scaling(float scale) const {
    return type_ == ir::Type::kF32 ? ir::Quantization{} : ir::Quantization::per_tensor(scale, 0);
  }
  ir::ValueId weights(const ir::Shape& shape) {
    return editor_.add(random_.tensor(type_, shape, scaling(0.002F), 0.3));
  }
  void emit(const ir::Op& op, const ir::ValueIds& inputs, std::any attributes) {
    last_ = editor_.add(ir::make_value(type_, ir::Shape::unranked(), scaling(0.02F)));
    editor_.emit({&op, inputs, {last_}, std::move(attributes)});
  }

  Random& random_;
  ir::Type type_;
  ir::Value input_;
  ir::Editor editor_;
  ir::ValueId last_;
};

void add_random_layer(Random& random, Layers& layers, ir::ValueId earlier) {
  const int64_t stride = random.pick({1, 1, 1, 2});
  const int64_t padding = random.pick({0, 1, 7});
  const ir::Slide slide{stride, stride == 1 ? random.pick({1, 1, 2}) : 1, random.chance(0.7),
                        padding, padding};
  const bool matches = layers.shape(earlier) == layers.shape(layers.last());
  const bool is_small = layers.shape(layers.last())[2] < 12;
  switch (is_small ? 0 : random.integer(0, 6)) {
    case 0:
      return layers.activate();
    case 1:
      return layers.convolve(random.pick({8, 32}));
    case 2:
      return layers.convolve_depthwise(random.pick({3, 5}), slide);
    case 3:
      return layers.convolve(32, random.pick({1, 2}), slide);
    case 4:
      return layers.pool(random.pick({2, 5}), stride);
    case 5:
      return matches ? layers.join(earlier) : layers.activate();
    default:
      return layers.add(matches ? earlier : layers.last());
  }
}

int64_t values_in_chains(ir::Graph graph, const ir::Shape& input, const cpu::Isa& isa) {
  const cpu::Program program(std::move(graph), {isa.microkernels});
  return std::ranges::count_if(program.plan({&input, 1}).steps,
                               [](const StepRecord& step) { return step.output_offsets[0] < 0; });
}

TEST_CASE("chains of steps give the bytes that the steps give apart") {
  int64_t chained = 0;
  for (int seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const ir::Type type = random.pick({ir::Type::kF32, ir::Type::kS8});
    const int64_t rows = random.integer(60, 70) * (type == ir::Type::kF32 ? 1 : 4);
    Layers layers(random, type, {random.pick({1, 1, 2}), rows, random.integer(35, 40), 32});
    for (int count = 0; count < 5; ++count) add_random_layer(random, layers, 0);

    const cpu::Isa& isa = fast_isas()[seed % fast_isas().size()];
    const ir::Value apart = run(layers.finish(true), {layers.input()}, isa).outputs[0];
    const ir::Value together =
        run(layers.finish(false), {layers.input()}, isa, random.pick({1, 3})).outputs[0];
    CHECK(std::ranges::equal(apart.data.bytes(), together.data.bytes()));
    chained += values_in_chains(layers.finish(false), layers.input().shape, isa);
  }
  CHECK_GT(chained, 80);
}

TEST_CASE("8-bit layers by Winograd's method run in chains, and write into a concatenation") {
  Random random(2);
  Layers layers(random, ir::Type::kS8, {1, 123, 50, 16});
  layers.convolve(16, 3);
  layers.activate();
  layers.convolve(16, 3);
  layers.add(0);
  layers.convolve(16, 3);
  layers.join(0);
  const ir::Value expected =
      run(layers.finish(true), {layers.input()}, cpu::available_isas().front()).outputs[0];
  for (const cpu::Isa& isa : fast_isas()) {
    for (const int threads : {1, 3}) {
      const Outcome outcome = run(layers.finish(false), {layers.input()}, isa, threads);
      CHECK(std::ranges::equal(expected.data.bytes(), outcome.outputs[0].data.bytes()));
    }
  }
  // It has no products of bytes, so it takes Winograd's method on every machine.
  const cpu::Isa& portable = cpu::find_isa("portable", "the test");
  CHECK(run(layers.finish(false), {layers.input()}, portable).kernels.starts_with("winograd_s16"));
  CHECK_GT(values_in_chains(layers.finish(false), layers.input().shape, portable), 0);
}

TEST_CASE("an inverted bottleneck keeps its wide tensors out of the arena") {
  Random random(1);
  Layers layers(random, ir::Type::kS8, {1, 56, 56, 24});
  layers.convolve(144);
  layers.activate();
  layers.convolve_depthwise(3, {.same_padding = true});
  layers.convolve(24);
  layers.add(0);
  for (const cpu::Isa& isa : fast_isas())
    CHECK_EQ(values_in_chains(layers.finish(false), layers.input().shape, isa), 4);
}

}  // namespace
}  // namespace npu::test
