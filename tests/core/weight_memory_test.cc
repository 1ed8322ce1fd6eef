// How much memory a compiled graph's weights take, by the budget that every buffer counts against.

#include "backends/cpu/engine/program.h"
#include "backends/cpu/engine/weight_cache.h"
#include "ir/check.h"
#include "ir/ops/control.h"
#include "ir/ops/linear.h"
#include "ir/ops/recurrent.h"
#include "support.h"

namespace npu::test {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

// No two are equal, since those would be held once.
ir::ValueId add_weights(ir::Graph& graph, const ir::Shape& shape) {
  static float last = 0;
  const std::vector weights(shape.elements(), ++last);
  return graph.add_value(ir::make_constant(ir::Type::kF32, shape, weights.data()));
}

ir::ValueId add_graph_input(ir::Graph& graph, ir::Type type, const ir::Shape& shape) {
  return graph.inputs.emplace_back(graph.add_value(ir::make_value(type, shape)));
}

// Compiles within `limit`, and checks that the program holds, and reports, about `expected`.
void check_weight_memory(ir::Graph (*make)(), int64_t limit, int64_t expected) {
  const MemoryBudget budget(limit);
  const MemoryScope scope(budget);
  ir::Graph graph = make();
  ir::check(graph);
  const cpu::Program program(std::move(graph), {fast_isas().back().microkernels});
  CHECK_GE(program.weight_bytes(), expected);
  CHECK_LE(program.weight_bytes(), limit - budget.room());
  CHECK_LT(limit - budget.room(), expected + kMebibyte / 2);
}

TEST_CASE("64 MiB of weights inside an If are held once, even while they are packed") {
  const auto make = [] {
    const ir::Shape row{1, 1024};
    std::vector<ir::Graph> branches(2);
    for (ir::Graph& branch : branches) {
      ir::ValueId x = add_graph_input(branch, ir::Type::kF32, row);
      for (int layer = 0; layer < 8; ++layer) {
        const ir::ValueId weights = add_weights(branch, {1024, 1024});
        branch.nodes.push_back(
            {&ir::kFullyConnected, {x, weights}, {branch.add_value({})}, ir::Linear{}});
        x = branch.nodes.back().outputs[0];
      }
      branch.outputs = {x};
    }
    ir::Graph graph;
    add_graph_input(graph, ir::Type::kPred, {});
    add_graph_input(graph, ir::Type::kF32, row);
    graph.outputs = {graph.add_value({})};
    graph.nodes.push_back({&ir::kIf, graph.inputs, graph.outputs, {}, std::move(branches)});
    return graph;
  };
  check_weight_memory(make, 70 * kMebibyte, 64 * kMebibyte);
}

TEST_CASE("ten LSTMs that share 2 MiB of weights hold 2 MiB") {
  const auto make = [] {
    using enum ir::Recurrent::GateActivation::Function;
    ir::Graph graph;
    const std::vector inputs{add_graph_input(graph, ir::Type::kF32, {1, 1, 256}),
                             add_weights(graph, {1, 1024, 256}),
                             add_weights(graph, {1, 1024, 256})};
    for (int layer = 0; layer < 10; ++layer) {
      const std::vector outputs{graph.add_value({}), graph.add_value({}), graph.add_value({})};
      graph.nodes.push_back({&ir::kRecurrent, inputs, outputs,
                             ir::Recurrent{.activations = {{kLogistic}, {kTanh}, {kTanh}}}});
      graph.outputs.push_back(outputs[0]);
    }
    return graph;
  };
  check_weight_memory(make, 5 * kMebibyte, 2 * kMebibyte);
}

TEST_CASE("the weight cache tells apart slices, layouts, and new weights at an old address") {
  cpu::WeightCache cache;
  int packings = 0;
  const auto pack = [&](const ir::Constant& source, const char* layout) {
    cache.pack(source, {layout, {}}, [&] { return Buffer(++packings); });
    return packings;
  };
  std::array<std::byte, 8> memory{};
  {
    const ir::Constant whole(memory, std::make_shared<int>());
    CHECK_EQ(pack(whole, "rows"), 1);
    CHECK_EQ(pack(whole.slice(0, 8), "rows"), 1);
    CHECK_EQ(pack(whole, "columns"), 2);
    CHECK_EQ(pack(whole.slice(0, 4), "rows"), 3);
    CHECK_EQ(pack(whole.slice(4, 4), "rows"), 4);
  }
  CHECK_EQ(pack({memory, std::make_shared<int>()}, "rows"), 5);
}

}  // namespace
}  // namespace npu::test
