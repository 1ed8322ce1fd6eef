// Passes and plans, on small graphs of several nodes.

#include <algorithm>

#include "backends/cpu/engine/program.h"
#include "ir/check.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/ops/shapes.h"
#include "passes/passes.h"
#include "support.h"

namespace npu::test {
namespace {

using ir::Type;
using ir::ValueId;

struct Sketch : ir::Graph {
  ValueId input(ir::Value value) {
    value.data = nullptr;
    return inputs.emplace_back(add_value(std::move(value)));
  }
  ValueId node(const ir::Op& op, std::vector<ValueId> operands, std::any attributes = {},
               ir::Value result = {}) {
    const ValueId id = add_value(std::move(result));
    nodes.push_back({&op, std::move(operands), {id}, std::move(attributes), {}, {op.name}});
    return id;
  }
  ValueId add(ValueId a, ValueId b) {
    return node(ir::kBinary, {a, b}, ir::Binary{ir::Binary::Function::kAdd});
  }
  ValueId clamp(ValueId x, ir::Activation bounds, ir::Value result = {}) {
    return node(ir::kUnary, {x}, ir::Unary{ir::Unary::Function::kClamp, bounds}, std::move(result));
  }
};

const cpu::Isa& fastest() { return cpu::available_isas().back(); }

ir::Graph simplified(ir::Graph graph) {
  ir::check(graph);
  passes::fold_constants(graph, [](const ir::Operands& operands) {
    return cpu::evaluate_constants(operands, cpu::available_isas().front());
  });
  passes::fuse(graph);
  passes::prune(graph);
  return graph;
}

// Returns how many nodes are left.
size_t check_passes_change_no_bit(const ir::Graph& graph, const std::vector<ir::Value>& inputs) {
  const ir::Graph after = simplified(graph);
  const Outcome expected = run(graph, inputs, cpu::available_isas().front());
  const Outcome got = run(after, inputs, cpu::available_isas().front());
  for (size_t index = 0; index < expected.outputs.size(); ++index) {
    REQUIRE(got.outputs[index].shape == expected.outputs[index].shape);
    REQUIRE(std::ranges::equal(got.outputs[index].data->bytes(),
                               expected.outputs[index].data->bytes()));
  }
  return after.nodes.size();
}

TEST_CASE("padding and clamps fuse into a convolution") {
  for (int seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Type type = random.pick({Type::kF32, Type::kS8});
    const auto quantized = [&](float scale, int32_t zero_point) {
      return type == Type::kF32 ? ir::Quantization{}
                                : ir::Quantization::per_tensor(scale, zero_point);
    };
    const ir::Value image =
        random.tensor(type, {1, 6, 7, 3}, quantized(0.02F, random.zero_point(type)));
    const int64_t amounts[] = {0, 0, random.integer(0, 3), 1, 2, random.integer(0, 3), 0, 0};
    const ir::Slide slide{.stride = random.integer(1, 3), .same_padding = random.chance()};

    Sketch graph;
    const ValueId padded = graph.node(
        ir::kPad,
        {graph.input(image), graph.add_value(ir::make_constant(Type::kS64, {4, 2}, amounts))},
        ir::Pad{});
    const ValueId sums = graph.node(
        ir::kConvolution,
        {padded, graph.add_value(random.tensor(type, {4, 3, 2, 3}, quantized(0.01F, 0)))},
        ir::Linear{.window = {slide, slide}}, ir::make_value(type, {}, quantized(0.03F, -20)));
    graph.outputs = {graph.clamp(graph.clamp(sums, ir::kReluMinus1To1), ir::kRelu)};
    CHECK_EQ(check_passes_change_no_bit(graph, {image}), 1);

    // A tensor that the caller asks for must keep its own values.
    graph.outputs.push_back(sums);
    CHECK_EQ(check_passes_change_no_bit(graph, {image}), 3);
  }
}

TEST_CASE("a residual sum fuses into its convolution") {
  Random random(5);
  const ir::Value image = random.tensor(Type::kF32, {2, 5, 5, 19});
  Sketch graph;
  const ValueId input = graph.input(image);
  const auto convolve = [&](ir::Activation activation) {
    const ValueId weights = graph.add_value(random.tensor(Type::kF32, {19, 1, 1, 19}));
    return graph.node(ir::kConvolution, {input, weights}, ir::Linear{.activation = activation});
  };
  // The other operand is computed after the convolution, and its own clamp keeps it from fusing.
  const ValueId plain = convolve(ir::kNoActivation);
  graph.outputs = {graph.clamp(graph.add(plain, convolve(ir::kRelu)), ir::kRelu6)};
  CHECK_EQ(check_passes_change_no_bit(graph, {image}), 2);
  for (const cpu::Isa& isa : cpu::available_isas()) {
    CHECK(elements<float>(run(simplified(graph), {image}, isa).outputs[0]) ==
          elements<float>(run(graph, {image}, isa).outputs[0]));
  }
}

TEST_CASE("a residual sum of dynamic shapes fuses only if it cannot broadcast") {
  Random random(7);
  const ir::Value image = random.tensor(Type::kF32, {2, 3, 3, 4});
  const auto nodes_left = [&](ir::Slide other_slide, bool has_own_input) {
    Sketch graph;
    const ir::Value open =
        ir::make_value(Type::kF32, {ir::kDynamic, ir::kDynamic, ir::kDynamic, 4});
    const auto convolve = [&](ValueId x, int64_t taps, ir::Slide slide) {
      const ValueId weights = graph.add_value(random.tensor(Type::kF32, {4, taps, taps, 4}));
      return graph.node(ir::kConvolution, {x, weights}, ir::Linear{.window = {slide, slide}});
    };
    const ValueId first = graph.input(open);
    const ValueId second = graph.input(open);
    const ValueId wide = convolve(first, 3, {.stride = 2, .pad_before = 1, .pad_after = 1});
    graph.outputs = {graph.add(convolve(wide, 3, {.same_padding = true}),
                               convolve(has_own_input ? second : first, 1, other_slide))};
    return check_passes_change_no_bit(graph, {image, random.tensor(Type::kF32, {1, 3, 3, 4})});
  };
  CHECK_EQ(nodes_left({.stride = 2}, false), 3);
  CHECK_EQ(nodes_left({.stride = 3}, false), 4);
  CHECK_EQ(nodes_left({.stride = 2}, true), 4);
}

TEST_CASE("a convolution with a group for each channel becomes depthwise") {
  Random random(6);
  const ir::Value image =
      random.tensor(Type::kS8, {1, 6, 5, 7}, ir::Quantization::per_tensor(0.02F, 5));
  ir::Quantization scales{{}, std::vector<int32_t>(14)};
  while (scales.scales.size() < 14) scales.scales.push_back(random.scale(0.001, 0.01));
  Sketch graph;
  graph.outputs = {graph.node(
      ir::kConvolution,
      {graph.input(image), graph.add_value(random.tensor(Type::kS8, {14, 3, 2, 1}, scales))},
      ir::Linear{}, ir::make_value(Type::kS8, {}, image.quantization))};
  check_passes_change_no_bit(graph, {image});
  CHECK_EQ(simplified(graph).nodes[0].op, &ir::kDepthwiseConvolution);
}

TEST_CASE("a clamp that rescales is not fused") {
  const ir::Value x = Random(1).tensor(Type::kS8, {64}, ir::Quantization::per_tensor(0.1F, 0));
  Sketch graph;
  const ValueId input = graph.input(x);
  const ValueId sum =
      graph.node(ir::kBinary, {input, input}, ir::Binary{ir::Binary::Function::kAdd},
                 ir::make_value(Type::kS8, {}, ir::Quantization::per_tensor(0.3F, 0)));
  graph.outputs = {graph.clamp(
      sum, ir::kRelu, ir::make_value(Type::kS8, {}, ir::Quantization::per_tensor(0.07F, -128)))};
  CHECK_EQ(check_passes_change_no_bit(graph, {x}), 2);
}

TEST_CASE("constants and fixed shapes fold away") {
  Random random(2);
  const ir::Value x = random.tensor(Type::kF32, {2, 3});
  Sketch graph;
  const ValueId input = graph.input(x);
  const ValueId flat = graph.add_value(random.tensor(Type::kF32, {6}));
  const ValueId shaped =
      graph.node(ir::kReshape, {graph.add(flat, flat), graph.node(ir::kShapeOf, {input})});
  graph.outputs = {graph.add(input, shaped)};
  CHECK_EQ(check_passes_change_no_bit(graph, {x}), 1);
}

TEST_CASE(
    "shape arithmetic on an open input is done by the plan, and a computed shape ends a segment") {
  const ir::Value x = Random(3).tensor(Type::kF32, {2, 6});
  Sketch graph;
  const ValueId input = graph.input(ir::make_value(Type::kF32, ir::Shape::dynamic(2)));
  const ValueId same =
      graph.node(ir::kReshape, {graph.add(input, input), graph.node(ir::kShapeOf, {input})});
  const ValueId sizes = graph.input(ir::make_value(Type::kS64, {2}));
  const ValueId reshaped = graph.node(ir::kReshape, {same, graph.add(sizes, sizes)});
  graph.outputs = {graph.add(reshaped, reshaped), input, input};
  ir::check(graph);

  const cpu::Program program(graph, {fastest().microkernels});
  CHECK_EQ(program.segment_count(), 2);
  const auto execution = program.instantiate();
  RunControl control;
  execution->set_input(0, x.shape, x.data->data());
  for (const ir::Shape& half : {ir::Shape{1, 3}, ir::Shape{3, 1}, ir::Shape{1, 3}}) {
    execution->set_input(1, {2}, half.begin());
    execution->run(control);
    CHECK(*execution->output(0).shape == ir::Shape{2 * half[0], 2 * half[1]});
    CHECK_EQ(static_cast<const float*>(execution->output(0).data)[11], 4 * elements<float>(x)[11]);
    CHECK_EQ(static_cast<const float*>(execution->output(2).data)[5], elements<float>(x)[5]);
    CHECK_NE(execution->output(1).data, x.data->data());
  }
  for (const StepRecord& step : execution->profile().steps)
    CHECK_NE(step.source.op, ir::kShapeOf.name);

  const ir::Shape misfit{5, 5};
  execution->set_input(1, {2}, misfit.begin());
  CHECK(error_of([&] { execution->run(control); }).starts_with("invalid input: operator"));
}

TEST_CASE("one buffer that two operators read in different orders is packed for each") {
  Random random(7);
  const ir::Value image = random.tensor(Type::kF32, {1, 5, 4, 1});
  ir::Value weights = random.tensor(Type::kF32, {4, 3, 1, 1});
  Sketch graph;
  const ValueId input = graph.input(image);
  graph.outputs = {graph.node(ir::kConvolution, {input, graph.add_value(weights)}, ir::Linear{})};
  weights.shape = {1, 3, 1, 4};
  const ValueId depthwise =
      graph.node(ir::kDepthwiseConvolution, {input, graph.add_value(weights)}, ir::Linear{});
  graph.outputs.push_back(depthwise);
  const std::vector<float> together = elements<float>(run(graph, {image}, fastest()).outputs[1]);
  graph.outputs = {depthwise};
  passes::prune(graph);
  CHECK(together == elements<float>(run(graph, {image}, fastest()).outputs[0]));
}

TEST_CASE("weights that many nodes share are packed and held once") {
  const ir::Value weights = Random(4).tensor(Type::kF32, {128, 128});
  Sketch graph;
  const ValueId shared = graph.add_value(weights);
  ValueId x = graph.input(ir::make_value(Type::kF32, {1, 128}));
  for (int step = 0; step < 10; ++step)
    x = graph.node(ir::kFullyConnected, {x, shared}, ir::Linear{});
  graph.outputs = {x};
  ir::check(graph);
  const int64_t held = cpu::Program(graph, {fastest().microkernels}).weight_bytes();
  CHECK_GE(held, weights.byte_size());
  CHECK_LT(held, weights.byte_size() * 5 / 4);
}

}  // namespace
}  // namespace npu::test
