#include "ir/serialize.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "backends/cpu/engine/kernel.h"
#include "ir/check.h"
#include "ir/dump.h"
#include "ir/editor.h"
#include "runtime/load/compile.h"
#include "support.h"

namespace npu::test {
namespace {

ir::Graph padded_softmax() {
  ir::Editor editor;
  const auto add = [&](const ir::Op& op, ir::ValueIds inputs, std::any attributes) {
    return editor.append({&op, std::move(inputs), {}, std::move(attributes)}, {ir::Value{}})[0];
  };
  const int64_t amounts[] = {1, 2};
  const ir::ValueId x = editor.add_input(ir::make_value(ir::Type::kF32, {4}));
  const ir::ValueId margins = editor.add(ir::make_constant(ir::Type::kS64, {1, 2}, amounts));
  const ir::ValueId padded = add(ir::kPad, {x, margins}, ir::Pad{ir::PadMode::kWrap});
  const ir::ValueId y = add(ir::kSoftmax, {padded}, ir::Softmax{0.5F});
  ir::Graph graph = editor.finish();
  graph.outputs = {y};
  ir::check(graph);
  return graph;
}

TEST_CASE("a dump shows each node, with its attributes by name") {
  CHECK(ir::dump(padded_softmax()) ==
        "inputs %0 f32[4]\n"
        "%2 f32[7] = pad(%0, %1 s64[1,2]) {mode=4}\n"
        "%3 f32[7] = softmax(%2) {beta=0.5}\n"
        "outputs %3\n");
}

TEST_CASE("every operator that has a kernel can be serialized") {
  const std::vector<const ir::Op*> listed{
#define NPU_OP(op, Attributes) &ir::op,
#include "ir/ops/registry.inc"
#undef NPU_OP
  };
  const auto check_rows = [&](const cpu::KernelRows& rows) {
    for (const cpu::KernelRow& row : rows)
      CHECK_MESSAGE(std::ranges::count(listed, row.op) == 1, std::string(row.op->name));
  };
#define NPU_KERNEL_FAMILY(rows) check_rows(cpu::rows());
#include "backends/cpu/ops/registry.inc"
#undef NPU_KERNEL_FAMILY
}

TEST_CASE("deserializing refuses a graph that is cut short or wrong") {
  const ir::Graph good = padded_softmax();
  const Buffer bytes = ir::serialize(good);
  for (int64_t size = 0; size < bytes.size(); ++size) {
    CHECK(
        error_of([&] { ir::deserialize(bytes.bytes().first(size)); }).ends_with("damaged message"));
  }
  const auto refusal = [&](const auto& damage) {
    ir::Graph graph = good;
    damage(graph);
    return error_of([&] { ir::deserialize(ir::serialize(graph).bytes()); });
  };
  CHECK(
      refusal([](ir::Graph& graph) { graph.nodes[0].inputs[0] = 4; }).ends_with("damaged message"));
  CHECK(refusal([](ir::Graph& graph) {
          graph.outputs[0] = ir::kAbsent;
        }).ends_with("damaged message"));
  CHECK(refusal([](ir::Graph& graph) {
          graph.nodes[0].attributes = ir::Pad{static_cast<ir::PadMode>(5)};
        }).ends_with("damaged message"));
  CHECK(refusal([](ir::Graph& graph) {
          graph.values[0].type = static_cast<ir::Type>(-1);
        }).ends_with("damaged message"));
  CHECK(refusal([](ir::Graph& graph) {
          graph.nodes[0].subgraphs.emplace_back();
        }).ends_with("damaged message"));
  CHECK(refusal([](ir::Graph& graph) {
          std::swap(graph.nodes[0], graph.nodes[1]);
        }).ends_with("which nothing has written"));
  CHECK(refusal([](ir::Graph& graph) {
          graph.values[1].shape = {2, 2};
        }).ends_with("but holds 16 bytes"));
}

std::string test_data() {
  const char* folder = std::getenv("NPU_TEST_DATA");
  return folder != nullptr ? folder : "";
}

TEST_CASE("the test models are the same after serializing" * doctest::skip(test_data().empty())) {
  const runtime::Context context{Options()};
  const runtime::LoadOptions options{Options()};
  int models = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(test_data() + "/models")) {
    const std::filesystem::path& path = entry.path();
    if (path.filename() != "model.onnx" && path.filename() != "model.tflite") continue;
    INFO(path.string());
    ir::Graph graph = runtime::import_model(context, runtime::file_source(path), options).graph;
    runtime::simplify(graph, context.isa());
    ir::check(graph);
    const Buffer bytes = ir::serialize(graph);
    const ir::Graph again = ir::deserialize(bytes.bytes());
    CHECK(std::ranges::equal(ir::serialize(again).bytes(), bytes.bytes()));
    ++models;
  }
  CHECK(models > 0);
}

}  // namespace
}  // namespace npu::test
