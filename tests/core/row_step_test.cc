#include "backends/cpu/engine/row_step.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>

#include "backends/cpu/engine/weight_cache.h"
#include "backends/cpu/thread_pool.h"
#include "ir/check.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/linear.h"
#include "ir/ops/pool.h"
#include "support.h"

namespace npu::test {
namespace {

using cpu::RowRange;
using cpu::View;
using ir::Type;

constexpr int kRowStepThreads = 3;
constexpr auto kUntouched = std::byte{0x5A};

ir::Value random_image(Random& random, Type type, const ir::Shape& shape) {
  if (type == Type::kF32) return random.tensor(type, shape);
  return random.tensor(type, shape, ir::Quantization::per_tensor(0.02F, random.zero_point(type)));
}

// Returns a convolution, a depthwise convolution, a pool or a binary operator over images.
Problem row_problem(Random& random) {
  const Type type = random.pick({Type::kF32, Type::kS8, Type::kU8});
  const int64_t taps = random.pick({1, 3, 3, 5});
  const ir::Slide slide{.stride = random.pick({1, 1, 2}),
                        .dilation = random.pick({1, 1, 1, 2}),
                        .same_padding = random.chance()};
  const auto side = [&] { return (taps - 1) * slide.dilation + random.integer(1, 20); };
  const int64_t channels = random.pick({1, 4, 19, 32, 300});
  const ir::Shape shape{random.integer(1, 2), side(), side(), channels};
  Problem problem{.inputs = {random_image(random, type, shape)}};
  if (type != Type::kF32) {
    problem.outputs = {
        ir::make_value(type, ir::Shape::unranked(), ir::Quantization::per_tensor(0.1F, 3))};
  }
  const auto add_weights = [&](const ir::Op& op, const ir::Shape& weights) {
    problem.op = &op;
    problem.attributes = ir::Linear{.window = {slide, slide}};
    const auto centred = ir::Quantization::per_tensor(0.005F, type == Type::kU8 ? 128 : 0);
    problem.inputs.push_back(
        random.tensor(type, weights, type == Type::kF32 ? ir::Quantization{} : centred));
  };
  switch (random.integer(0, 3)) {
    case 0: {
      const int64_t outputs = channels > 32 ? 5 : random.pick({3, 40});
      add_weights(ir::kConvolution, {outputs, taps, taps, channels});
      if (type != Type::kF32 || !slide.same_padding) break;
      const auto reached = [&](int axis) { return (shape[axis] - 1) / slide.stride + 1; };
      problem.inputs.push_back(random.tensor(type, {outputs}));
      problem.inputs.push_back(random.tensor(type, {shape[0], reached(1), reached(2), outputs}));
      problem.fed = ir::input_mask({0, 3});
      break;
    }
    case 1:
      add_weights(ir::kDepthwiseConvolution, {1, taps, taps, channels});
      break;
    case 2: {
      // An average over the whole image is a reduction, and has no rows.
      const bool averages = slide.stride == 1 && shape[1] > taps && random.chance();
      const ir::Pool::Axis axis{{.stride = slide.stride, .same_padding = slide.same_padding}, taps};
      problem.op = &ir::kPool;
      problem.outputs = {{}};
      problem.attributes =
          ir::Pool{averages ? ir::PoolFunction::kAverage : ir::PoolFunction::kMax, {axis, axis}};
      break;
    }
    default: {
      ir::Shape other = shape;
      for (int axis = 0; axis < 4; ++axis) other[axis] = random.chance(0.3) ? 1 : shape[axis];
      problem.op = &ir::kBinary;
      problem.attributes = ir::Binary{ir::BinaryFunction::kAdd};
      problem.inputs.push_back(random_image(random, type, other));
      problem.fed = ir::input_mask({0, 1});
    }
  }
  return problem;
}

// Rows [first, last) of the images of a tensor, in memory of exactly their size and in any layout.
struct HeldRows {
  HeldRows(const ir::Value& value, const View& layout, int64_t first, int64_t last)
      : value(value), view(layout), last(last) {
    view.first_row = first;
    const int64_t end =
        view.offset(value.shape[0] - 1, last - 1, value.shape[2] - 1) + pixel_bytes();
    memory.assign(first < last ? end : 0, kUntouched);
    view.data = memory.data();
  }

  int64_t pixel_bytes() const { return value.shape[3] * ir::byte_width(value.type); }
  void fill(int64_t image) {
    const View dense = View::dense(value.shape, ir::byte_width(value.type));
    for (int64_t row = view.first_row; row < last; ++row) {
      for (int64_t column = 0; column < value.shape[2]; ++column) {
        copy_bytes(view.at(image, row, column),
                   value.data.data() + dense.offset(image, row, column), pixel_bytes());
      }
    }
  }

  const ir::Value& value;
  View view;
  int64_t last;
  std::vector<std::byte> memory;
};

// A problem's step, and what it gives when it runs whole and dense.
struct PlannedRows {
  PlannedRows(const Problem& problem, const cpu::Isa& isa)
      : problem(problem),
        expected(run(problem, isa).outputs[0]),
        node{.op = problem.op, .attributes = problem.attributes} {
    std::vector<ir::Value> values = problem.inputs;
    for (size_t index = 0; index < values.size(); ++index) {
      node.inputs.push_back(static_cast<ir::ValueId>(index));
      if (is_fed(index)) values[index].data = nullptr;
    }
    node.outputs = {static_cast<ir::ValueId>(values.size())};
    values.push_back(problem.outputs[0]);
    const ir::Operands operands = ir::apply_rules(node, values);
    cpu::WeightCache cache;
    kernel = cpu::make_kernel(operands, {isa.microkernels, kRowStepThreads, &cache});
    step = kernel->plan(operands);
  }

  bool is_fed(size_t input) const { return (problem.fed >> input & 1) != 0; }

  const Problem& problem;
  ir::Value expected;
  ir::Node node;
  std::unique_ptr<cpu::Kernel> kernel;
  cpu::Step step;
};

// Calls `check` on many steps. It returns whether the step took the layout that it was offered.
void for_many_row_steps(const std::function<bool(Random&, PlannedRows&)>& check) {
  for (const cpu::Isa& isa : fast_isas()) {
    std::map<std::string, int> checked;
    for (int seed = 0; seed < 400; ++seed) {
      Random random(seed);
      const Problem problem = row_problem(random);
      PlannedRows planned(problem, isa);
      const std::string& kernel = planned.step.kernel;
      CAPTURE(seed);
      CAPTURE(kernel);
      if (kernel.starts_with("winograd")) continue;
      REQUIRE(planned.step.rows);
      checked[kernel.substr(0, kernel.find('_', kernel.starts_with("depthwise") ? 10 : 0))] +=
          check(random, planned) ? 1 : 0;
    }
    CHECK_GE(checked.size(), 6);
    for (const auto& family : checked) CHECK_MESSAGE(family.second > 0, family.first);
  }
}

TEST_CASE("any split of a step's rows gives the same bytes, from just the rows that it asks for") {
  for_many_row_steps([](Random& random, PlannedRows& planned) {
    cpu::RowStep& step = *planned.step.rows;
    const ir::Shape& shape = planned.expected.shape;
    // A strip either has one buffer for all images, or lies where it would in a dense tensor.
    cpu::Views views = step.layout();
    if (random.chance()) {
      views.out.image_stride = 0;
      for (View& input : views.in) input.image_stride = 0;
      REQUIRE(step.set_layout(views));
    }
    const Buffer scratch(step.scratch_bytes());
    for (int64_t image = 0; image < shape[0]; ++image) {
      for (RowRange range{image, 0, 0}; range.last < shape[1]; range.first = range.last) {
        range.last = std::min(range.first + random.integer(1, 6), shape[1]);
        std::vector<HeldRows> inputs;
        for (size_t index = 0; index < planned.problem.inputs.size(); ++index) {
          const ir::Value& value = planned.problem.inputs[index];
          views.in[index].data = value.data.data();
          if (!planned.is_fed(index)) continue;
          RowRange read = index == 0 ? step.input_rows(range) : range;
          if (value.shape[1] == 1 && index > 0) read = {image, 0, 1};
          inputs.emplace_back(value, views.in[index], read.first, read.last)
              .fill(image % value.shape[0]);
          views.in[index] = inputs.back().view;
        }
        HeldRows got(planned.expected, views.out, range.first, range.last);
        HeldRows wanted(planned.expected, views.out, range.first, range.last);
        wanted.fill(image);
        views.out = got.view;
        step.rows(views, range, scratch.data());
        REQUIRE((got.memory == wanted.memory));
      }
    }
    return true;
  });
}

TEST_CASE("a strided output equals a dense one, from strided inputs, and its gaps are untouched") {
  cpu::ThreadPool pool(kRowStepThreads);
  for_many_row_steps([&](Random& random, PlannedRows& planned) {
    const auto with_gaps = [&](const ir::Value& value) {
      const int64_t width = ir::byte_width(value.type);
      View view{.pixel_stride = (value.shape[3] + random.pick({0, 5})) * width};
      view.row_stride = value.shape[2] * view.pixel_stride + random.pick({0, 3}) * width;
      view.image_stride = value.shape[1] * view.row_stride + random.pick({0, 7}) * width;
      return view;
    };
    const auto whole = [](const ir::Value& value, const View& layout) {
      HeldRows held(value, layout, 0, value.shape[1]);
      for (int64_t image = 0; image < value.shape[0]; ++image) held.fill(image);
      return held;
    };
    cpu::Views layout{.out = with_gaps(planned.expected)};
    std::vector<HeldRows> inputs;
    std::vector<cpu::Slot> slots;
    for (size_t index = 0; index < planned.problem.inputs.size(); ++index) {
      const ir::Value& value = planned.problem.inputs[index];
      slots.push_back({value.data.data()});
      if (!planned.is_fed(index)) continue;
      layout.in[index] = index == 3 ? layout.out : with_gaps(value);
      slots.back().data = inputs.emplace_back(whole(value, layout.in[index])).view.data;
    }
    const bool has_dense_pixels =
        layout.in[0].pixel_stride == planned.step.rows->layout().in[0].pixel_stride &&
        layout.out.pixel_stride == planned.step.rows->layout().out.pixel_stride;
    if (!planned.step.rows->set_layout(layout)) {
      CHECK_FALSE(has_dense_pixels);
      return false;
    }

    const HeldRows got(planned.expected, layout.out, 0, planned.expected.shape[1]);
    slots.push_back({got.view.data});
    const int64_t each = (planned.step.rows->scratch_bytes() / kAlignment + 1) * kAlignment;
    const Buffer scratch(each * kRowStepThreads);
    const cpu::StepContext::Memory memory{slots, nullptr, scratch.data(), each};
    RunControl control;
    cpu::StepContext context(planned.node, memory, nullptr, random.chance() ? &pool : nullptr,
                             control);
    planned.step.run(context);
    CHECK((got.memory == whole(planned.expected, layout.out).memory));
    return true;
  });
}

}  // namespace
}  // namespace npu::test
