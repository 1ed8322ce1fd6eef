#include "report.h"

namespace nif {
namespace {

Term make_step(ErlNifEnv* env, const npu_report* report, size_t index) {
  npu_step step = NPU_INIT(npu_step);
  check(npu_report_step(report, index, &step));
  return Map(env)
      .put("op", step.op)
      .put("name", step.name)
      .put("kind", atom(env, step.kind))
      .put("kernel", step.kernel)
      .put("device", step.device)
      .put("fused", std::span(step.fused, step.fused_count))
      .put("input_offsets", negative_as_nil({step.input_offsets, step.input_count}))
      .put("output_offsets", negative_as_nil({step.output_offsets, step.output_count}))
      .put("macs", step.macs)
      .put("bytes", step.bytes)
      .put("seconds", step.seconds)
      .put("gops", step.gops)
      .term();
}

}  // namespace

Term consume_report(ErlNifEnv* env, npu_report* report) {
  const auto owner = own<npu_report_release>(report);
  npu_report_info info = NPU_INIT(npu_report_info);
  check(npu_report_describe(report, &info));
  std::vector<Term> steps(info.step_count);
  for (size_t index = 0; index < steps.size(); ++index) {
    steps[index] = make_step(env, report, index);
  }
  return Map(env, "Elixir.CixP1.Report")
      .put("steps", steps)
      .put("arena_size", info.arena_size)
      .put("macs", info.macs)
      .put("operations", info.operations)
      .put("seconds", info.seconds)
      .put("gops", info.gops)
      .put("text", info.text)
      .put("complete", info.complete != 0)
      .term();
}

Term cost_estimate(ErlNifEnv* env, uint64_t operations, bool complete, double peak_tops,
                   std::optional<double> measured_seconds) {
  npu_cost cost = NPU_INIT(npu_cost);
  npu_report_info work = NPU_INIT(npu_report_info);
  work.operations = operations;
  work.seconds = measured_seconds.value_or(0);
  work.complete = complete ? 1 : 0;
  check(npu_report_cost(&work, peak_tops, &cost));
  const auto if_measured = [&](double value) {
    return cost.measured_seconds > 0 ? std::optional(value) : std::nullopt;
  };
  return Map(env, "Elixir.CixP1.Cost")
      .put("operations", cost.operations)
      .put("peak_tops", cost.peak_tops)
      .put("estimated_seconds", cost.estimated_seconds)
      .put("measured_seconds", if_measured(cost.measured_seconds))
      .put("measured_gops", if_measured(cost.measured_gops))
      .term();
}

}  // namespace nif
