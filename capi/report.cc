#include "runtime/report.h"

#include <cmath>
#include <utility>

#include "boundary.h"

using namespace npu;
using namespace npu::capi;

struct npu_report {
  runtime::Report report;
  // For each step.
  std::vector<std::vector<const char*>> fused;
};

namespace {

npu_cost estimate_cost(uint64_t operations, double peak_tops, double measured_seconds) {
  const auto count = static_cast<double>(operations);
  const npu_cost cost{.operations = operations,
                      .peak_tops = peak_tops,
                      .estimated_seconds = count / (peak_tops * 1e12),
                      .measured_seconds = measured_seconds,
                      .measured_gops = runtime::gops(count, measured_seconds)};
  if (peak_tops <= 0 || !std::isfinite(peak_tops + cost.estimated_seconds)) {
    fail(ErrorKind::kInvalidArgument, "the peak must be a positive number of TOPS, got ",
         peak_tops);
  }
  if (measured_seconds < 0 || !std::isfinite(measured_seconds + cost.measured_gops)) {
    fail(ErrorKind::kInvalidArgument, "the measured time must be 0 or a positive number, got ",
         measured_seconds);
  }
  return cost;
}

}  // namespace

npu_report* npu::capi::make_report(Schedule schedule) {
  auto made = std::make_unique<npu_report>(npu_report{runtime::Report(std::move(schedule)), {}});
  for (const StepRecord& step : made->report.schedule().steps) {
    auto& names = made->fused.emplace_back();
    for (const std::string& name : step.source.fused) names.push_back(name.c_str());
  }
  return made.release();
}

void npu_report_release(npu_report* report) { delete report; }

npu_status npu_report_describe(const npu_report* report, npu_report_info* out_info) {
  return guard([&] {
    const runtime::Report& whole = NPU_REQUIRED(report).report;
    const auto macs = static_cast<uint64_t>(whole.macs());
    write_struct(
        npu_report_info{.step_count = whole.schedule().steps.size(),
                        .arena_size = static_cast<size_t>(whole.schedule().arena_bytes),
                        .text = whole.text().c_str(),
                        .macs = macs,
                        .operations = 2 * macs,
                        .seconds = whole.seconds(),
                        .gops = runtime::gops(2 * static_cast<double>(macs), whole.seconds()),
                        .complete = whole.schedule().complete ? 1 : 0},
        out_info, "out_info");
  });
}

npu_status npu_report_step(const npu_report* report, size_t index, npu_step* out_step) {
  return guard([&] {
    const auto& steps = NPU_REQUIRED(report).report.schedule().steps;
    const StepRecord& step = item_at(steps, index, "step", "the report");
    write_struct(npu_step{.op = step.source.op.c_str(),
                          .name = step.name.c_str(),
                          .kind = step.kind(),
                          .kernel = step.kernel.c_str(),
                          .device = step.device.c_str(),
                          .fused = report->fused[index].data(),
                          .fused_count = report->fused[index].size(),
                          .input_offsets = step.input_offsets.data(),
                          .input_count = step.input_offsets.size(),
                          .output_offsets = step.output_offsets.data(),
                          .output_count = step.output_offsets.size(),
                          .macs = static_cast<uint64_t>(step.macs),
                          .bytes = static_cast<uint64_t>(step.bytes),
                          .seconds = step.seconds,
                          .gops = runtime::gops(2 * static_cast<double>(step.macs), step.seconds)},
                 out_step, "out_step");
  });
}

npu_status npu_cost_estimate(uint64_t operations, double peak_tops, double measured_seconds,
                             npu_cost* out_cost) {
  return guard([&] {
    write_struct(estimate_cost(operations, peak_tops, measured_seconds), out_cost, "out_cost");
  });
}

npu_status npu_report_cost(const npu_report_info* info, double peak_tops, npu_cost* out_cost) {
  return guard([&] {
    const npu_report_info report = read_struct(info, "info");
    if (report.complete == 0) {
      fail(ErrorKind::kUnsupported,
           "only a run can count this graph's operations; take the cost of a profile");
    }
    write_struct(estimate_cost(report.operations, peak_tops, report.seconds), out_cost, "out_cost");
  });
}
