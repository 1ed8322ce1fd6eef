// A graph must give the same bytes however its values share memory. The oracle is the same graph
// with every value as an output, which gives each dense memory of its own.

#include <algorithm>

#include "backends/cpu/engine/program.h"
#include "ir/editor.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/ops/pool.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"
#include "support.h"

namespace npu::test {
namespace {

// Builds graphs of f32 images that all have the same rows and columns.
class ImageGraph {
 public:
  using Id = ir::ValueId;

  ImageGraph(Random& random, const ir::Shape& shape)
      : random_(random), input_(random.tensor(ir::Type::kF32, shape)) {
    editor_.add_input(ir::make_value(ir::Type::kF32, shape));
  }

  const ir::Value& input() const { return input_; }
  int64_t channels(Id id) const { return editor_.shape(id)[3]; }

  Id convolve(Id x, int64_t outputs, int64_t taps = 1) {
    const ir::Slide same{.same_padding = true};
    const Id weights =
        editor_.add(random_.tensor(ir::Type::kF32, {outputs, taps, taps, channels(x)}, {}, 0.1));
    return emit(ir::kConvolution, {x, weights}, ir::Linear{.window = {same, same}});
  }
  Id negate(Id x) { return emit(ir::kUnary, {x}, ir::Unary{ir::UnaryFunction::kNegate}); }
  Id add(Id a, Id b) { return emit(ir::kBinary, {a, b}, ir::Binary{ir::BinaryFunction::kAdd}); }
  Id pool(Id x) {
    const ir::Pool::Axis axis{{.same_padding = true}, random_.pick({3, 5})};
    return emit(ir::kPool, {x}, ir::Pool{ir::PoolFunction::kMax, {axis, axis}});
  }
  Id join(const ir::ValueIds& parts, int axis = 3) {
    return emit(ir::kConcatenate, parts, ir::Concatenate{axis});
  }
  Id slice(Id x, int64_t first, int64_t count, int axis = 3) {
    return emit(ir::kSlice, {x, list({first}), list({first + count}), list({axis})},
                ir::Slice{ir::Slice::Bounds::kAxes});
  }
  ir::ValueIds halve(Id x) {
    ir::ValueIds halves{editor_.add({}), editor_.add({})};
    editor_.emit({&ir::kSplit, {x, list({3})}, halves});
    return halves;
  }
  Id pad_channels(Id x, ir::PadMode mode) {
    const int64_t amounts[] = {0, 0, 0, 0, 0, 0, 16, 16};
    return emit(ir::kPad, {x, editor_.add(ir::make_constant(ir::Type::kS64, {4, 2}, amounts))},
                ir::Pad{mode});
  }
  Id reshape(Id x) {
    const ir::Shape shape = editor_.shape(x);
    return emit(ir::kReshape, {x, list({shape.begin(), shape.end()})});
  }

  ir::Graph finish(const ir::ValueIds& outputs) const {
    ir::Editor editor = editor_;
    for (const Id id : outputs) editor.mark_output(id);
    return editor.finish();
  }

 private:
  Id list(const std::vector<int64_t>& numbers) { return editor_.integers(numbers); }
  Id emit(const ir::Op& op, const ir::ValueIds& inputs, std::any attributes = {}) {
    const Id output = editor_.add({});
    editor_.emit({&op, inputs, {output}, std::move(attributes)});
    return output;
  }

  Random& random_;
  ir::Value input_;
  ir::Editor editor_;
};

// Adds a node that reads recent images, and appends what it gives to them.
void add_random_node(Random& random, ImageGraph& graph, ir::ValueIds& images) {
  const auto recent = [&] {
    return images.end()[-random.integer(1, std::min<int64_t>(std::ssize(images), 4))];
  };
  const ir::ValueId x = recent();
  const ir::ValueId y = recent();
  const int64_t channels = graph.channels(x);
  const bool match = channels == graph.channels(y);
  const int64_t rows = graph.input().shape[1];
  switch (channels > 128 ? random.integer(0, 2) : random.integer(0, 10)) {
    case 0:
      return images.push_back(graph.convolve(x, random.pick({32, 64}), random.pick({1, 1, 3})));
    case 1:
      return images.push_back(graph.slice(x, random.integer(0, channels - 32), 32));
    case 2: {
      const ir::ValueIds parts =
          channels % 64 == 0 ? graph.halve(x) : ir::ValueIds{graph.reshape(x)};
      return void(images.insert(images.end(), parts.begin(), parts.end()));
    }
    case 3:
      return images.push_back(graph.pool(x));
    case 4:
      return images.push_back(match ? graph.add(x, y) : graph.negate(x));
    case 5:
      return images.push_back(
          graph.pad_channels(x, random.pick({ir::PadMode::kFill, ir::PadMode::kMirror})));
    case 6: {
      const ir::ValueId tall = graph.join({x, match ? y : graph.negate(x)}, 1);
      return images.push_back(graph.slice(tall, random.integer(0, rows), rows, 1));
    }
    case 7:
      return images.push_back(graph.negate(x));
    case 8:
      return images.push_back(graph.join({x, y, recent()}));
    default:
      return images.push_back(graph.join({x, y}));
  }
}

TEST_CASE("values that share memory give the bytes that they give apart") {
  int views = 0;
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    ImageGraph graph(random,
                     {random.pick({1, 1, 2}), random.integer(1, 6), random.integer(1, 6), 64});
    ir::ValueIds images{0};
    while (images.size() < 12) add_random_node(random, graph, images);
    const ir::ValueIds wanted{images.back(), images[random.integer(5, 10)]};
    ir::ValueIds all = wanted;
    for (const ir::Node& node : graph.finish({}).nodes)
      all.insert(all.end(), node.outputs.begin(), node.outputs.end());

    const cpu::Isa& isa = fast_isas()[seed % fast_isas().size()];
    const Outcome apart = run(graph.finish(all), {graph.input()}, isa);
    const Outcome shared = run(graph.finish(wanted), {graph.input()}, isa, random.pick({1, 3}));
    for (size_t output = 0; output < wanted.size(); ++output) {
      CHECK((elements<float>(shared.outputs[output]) == elements<float>(apart.outputs[output])));
    }
    CHECK(apart.kernels.find("view") == std::string::npos);
    views += shared.kernels.find("view") != std::string::npos ? 1 : 0;
  }
  CHECK_GT(views, 150);
}

TEST_CASE("channels are cut and joined with no copy, and elementwise steps run in place") {
  Random random(1);
  ImageGraph graph(random, {1, 8, 8, 16});
  const ir::ValueIds halves = graph.halve(graph.negate(graph.convolve(0, 64)));
  const ir::ValueId joined = graph.join({graph.convolve(halves[0], 32), graph.negate(halves[1])});
  ir::Graph built = graph.finish({graph.negate(joined)});
  const cpu::Program program(std::move(built), {fast_isas().back().microkernels});
  const Schedule plan = program.plan({&graph.input().shape, 1});
  std::vector<bool> are_views;
  for (const StepRecord& step : plan.steps) are_views.push_back(step.kernel == "view");
  CHECK(are_views == std::vector{false, false, true, false, false, true, false});
  CHECK_EQ(plan.steps[1].output_offsets, plan.steps[1].input_offsets);
  CHECK_EQ(plan.steps[2].output_offsets[1], plan.steps[2].input_offsets[0] + 32 * 4);
  CHECK_EQ(plan.steps[5].input_offsets[1], plan.steps[5].output_offsets[0] + 32 * 4);
}

}  // namespace
}  // namespace npu::test
