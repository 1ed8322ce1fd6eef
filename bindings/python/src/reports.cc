#include "reports.h"

namespace npu::python {
namespace {

py::dict step_fields(const Report& report, size_t index) {
  auto step = NPU_INIT(npu_step);
  check(npu_report_step(report.get(), index, &step));
  py::dict fields;
  fields["op"] = step.op;
  fields["name"] = step.name;
  fields["kind"] = step.kind;
  fields["kernel"] = step.kernel;
  fields["device"] = step.device;
  fields["fused"] = texts(step.fused, step.fused_count);
  fields["input_offsets"] = open_sizes(step.input_offsets, step.input_count);
  fields["output_offsets"] = open_sizes(step.output_offsets, step.output_count);
  fields["macs"] = step.macs;
  fields["bytes"] = step.bytes;
  fields["seconds"] = step.seconds;
  fields["gops"] = step.gops;
  return fields;
}

}  // namespace

py::dict report_fields(const Report& report) {
  auto info = NPU_INIT(npu_report_info);
  check(npu_report_describe(report.get(), &info));
  py::list steps;
  for (size_t i = 0; i < info.step_count; ++i) steps.append(step_fields(report, i));
  py::dict fields;
  fields["steps"] = steps;
  fields["arena_size"] = info.arena_size;
  fields["macs"] = info.macs;
  fields["operations"] = info.operations;
  fields["seconds"] = info.seconds;
  fields["gops"] = info.gops;
  fields["text"] = info.text;
  fields["complete"] = info.complete != 0;
  return fields;
}

py::dict cost_fields(uint64_t operations, bool complete, double peak_tops,
                     double measured_seconds) {
  auto cost = NPU_INIT(npu_cost);
  auto work = NPU_INIT(npu_report_info);
  work.operations = operations;
  work.seconds = measured_seconds;
  work.complete = complete ? 1 : 0;
  check(npu_report_cost(&work, peak_tops, &cost));
  py::dict fields;
  fields["operations"] = cost.operations;
  fields["peak_tops"] = cost.peak_tops;
  fields["estimated_seconds"] = cost.estimated_seconds;
  if (cost.measured_seconds > 0) {
    fields["measured_seconds"] = cost.measured_seconds;
    fields["measured_gops"] = cost.measured_gops;
  }
  return fields;
}

}  // namespace npu::python
