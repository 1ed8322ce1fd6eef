#include "runtime/load/worker_checks.h"

#include "runtime/report.h"
#include "support.h"

namespace npu::test {
namespace {

constexpr const char* kDamagedMessage = "device: a helper program sent a damaged message";

TEST_CASE("a host refuses a worker's description that it could not use safely") {
  using ir::Type;
  const float zeros[2] = {};
  const ir::Value scaled = ir::make_value(Type::kS8, {1, 2}, {{0.5F, 0.25F}, {0, 0}, 1});
  runtime::Description whole{.inputs = {{.value = scaled}},
                             .outputs = {{.value = scaled}},
                             .states = {{ir::make_constant(Type::kF32, {2}, zeros), {2}}}};
  const std::vector types{Type::kS8, Type::kF32};
  auto interface = isolated::Interface{"cpu", types, types};
  CHECK_NOTHROW(runtime::check_workers_description(whole, interface));

  ir::Value& input = whole.inputs[0].value;
  SUBCASE("a type with no name") { input.type = interface.input_types[0] = static_cast<Type>(99); }
  SUBCASE("types that disagree") { input.type = Type::kS16; }
  SUBCASE("counts that disagree") { interface.output_types.pop_back(); }
  SUBCASE("too few zero points") { whole.outputs[0].value.quantization.zero_points.pop_back(); }
  SUBCASE("scales along a missing axis") { input.quantization.axis = 2; }
  SUBCASE("a state larger than its data") { whole.states[0].initial.shape = {3}; }
  SUBCASE("a state with no data") { whole.states[0].initial.data = nullptr; }
  CHECK_THROWS_WITH(runtime::check_workers_description(whole, interface), kDamagedMessage);
}

TEST_CASE("a host refuses a worker's output that lacks an axis which it needs") {
  const runtime::Port scaled{.value =
                                 ir::make_value(ir::Type::kS8, {1, 2}, {{0.5F, 0.25F}, {0, 0}, 1})};
  CHECK_NOTHROW(runtime::check_workers_output(scaled, {1, 2}));
  CHECK_THROWS_WITH(runtime::check_workers_output(scaled, {2}), kDamagedMessage);
  CHECK_THROWS_WITH(runtime::check_workers_output({.is_spike_train = true}, {2}), kDamagedMessage);
}

TEST_CASE("a report's count of MACs stops at the largest number") {
  const StepRecord step{.macs = INT64_MAX / 2 + 1};
  CHECK(runtime::Report({.steps = {step, step}}).macs() == INT64_MAX);
}

}  // namespace
}  // namespace npu::test
