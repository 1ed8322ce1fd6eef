#include "backends/cpu/engine/program.h"
#include "ir/editor.h"
#include "ir/ops/convert.h"
#include "ir/ops/elementwise.h"
#include "passes/quantized/quantized.h"
#include "support.h"

namespace npu::test {
namespace {

// Builds elementwise nodes on quantized bytes, each with a scale of its own.
struct ByteChain {
  ByteChain(Random& random, ir::Type type)
      : random(random), type(type), input(random.tensor(type, {3, 400}, scaling())) {
    editor.add_input(ir::make_value(type, input.shape, input.quantization));
  }

  ir::Quantization scaling() {
    return ir::Quantization::per_tensor(random.scale(0.02, 0.1), random.zero_point(type));
  }
  ir::ValueId emit(const ir::Op& op, const ir::ValueIds& inputs, std::any attributes,
                   ir::Quantization scales) {
    const ir::ValueId output =
        editor.add(ir::make_value(type, ir::Shape::unranked(), std::move(scales)));
    editor.emit({&op, inputs, {output}, std::move(attributes)});
    return output;
  }
  ir::ValueId logistic(ir::ValueId x) {
    return emit(ir::kUnary, {x}, ir::Unary{ir::UnaryFunction::kLogistic},
                ir::Quantization::per_tensor(1.0F / 256, type == ir::Type::kS8 ? -128 : 0));
  }
  ir::ValueId binary(ir::BinaryFunction function, ir::ValueId a, ir::ValueId b) {
    return emit(ir::kBinary, {a, b}, ir::Binary{function}, scaling());
  }

  // Returns the kernels that run once the pass has been over the graph, whose bytes must not
  // change.
  std::string check(const ir::ValueIds& outputs) {
    for (const ir::ValueId id : outputs) editor.mark_output(id);
    ir::Graph graph = editor.finish();
    const cpu::Isa& reference = cpu::available_isas().front();
    const Outcome expected = run(graph, {input}, reference);
    passes::unify_quantized(graph, [&](const ir::Operands& operands) {
      return cpu::evaluate_constants(operands, reference);
    });
    const Outcome got = run(graph, {input}, fast_isas().back());
    for (size_t output = 0; output < outputs.size(); ++output) {
      CHECK(
          (elements<uint8_t>(got.outputs[output]) == elements<uint8_t>(expected.outputs[output])));
    }
    return got.kernels;
  }

  Random& random;
  ir::Type type;
  ir::Value input;
  ir::Editor editor;
};

TEST_CASE("any chain of 8-bit elementwise operators on one input becomes one table") {
  using enum ir::BinaryFunction;
  for (int seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    ByteChain chain(random, random.pick({ir::Type::kS8, ir::Type::kU8}));
    ir::ValueId x = 0;
    for (int64_t links = random.integer(1, 4); links > 0; --links) {
      const int64_t kind = random.integer(0, 3);
      const ir::BinaryFunction function = random.pick({kAdd, kSubtract, kMultiply});
      if (kind == 0) {
        x = chain.binary(function, x, chain.logistic(x));
      } else if (kind == 1) {
        x = chain.binary(function,
                         chain.editor.add(random.tensor(chain.type, {1, 1}, chain.scaling())), x);
      } else if (kind == 2) {
        x = chain.emit(ir::kQuantize, {x}, {}, chain.scaling());
      } else {
        x = chain.binary(function, x, x);
      }
    }
    const std::string kernels = chain.check({x});
    CHECK(kernels.starts_with("look_up"));
    CHECK(kernels.find(',') == std::string::npos);
  }
}

TEST_CASE("a table keeps what others read, and takes in no broadcast") {
  using enum ir::BinaryFunction;
  for (const ir::Shape& shape : {ir::Shape{400}, ir::Shape{1, 1, 1}}) {
    Random random(1);
    ByteChain chain(random, ir::Type::kS8);
    const ir::ValueId gate = chain.logistic(0);
    const ir::ValueId other = chain.editor.add(random.tensor(chain.type, shape, chain.scaling()));
    const ir::ValueId product = chain.binary(kMultiply, chain.binary(kMultiply, 0, gate), other);
    CHECK(chain.check({gate, product}).find("multiply") != std::string::npos);
  }
}

}  // namespace
}  // namespace npu::test
