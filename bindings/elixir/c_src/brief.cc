#include "brief.h"

#include <algorithm>
#include <cstdlib>

#include "graph.h"

namespace nif {
namespace {

// Small enough that no step is shared with the context's threads, which a scheduler must not wait
// for.
constexpr uint64_t kBriefMacs = 32 << 10;
constexpr uint64_t kBriefBytes = 16 << 10;
constexpr size_t kBriefSteps = 32;

constexpr int64_t kBriefNanoseconds = 200'000;

}  // namespace

size_t brief_input_bytes(const npu_graph* graph) {
  const npu_graph_info whole = describe(graph);
  npu_report* report = nullptr;
  if (whole.isolated != 0 || std::string_view(whole.device) != "cpu" ||
      npu_graph_plan(graph, nullptr, 0, &report) != NPU_OK) {
    return 0;
  }
  const auto owner = own<npu_report_release>(report);
  npu_report_info plan = NPU_INIT(npu_report_info);
  check(npu_report_describe(report, &plan));
  if (plan.complete == 0 || plan.step_count > kBriefSteps) return 0;
  uint64_t bytes = 1;
  for (size_t index = 0; index < whole.output_count; ++index) {
    bytes += describe(graph, Side::kOutput, index).size;
  }
  for (size_t index = 0; index < plan.step_count; ++index) {
    npu_step step = NPU_INIT(npu_step);
    check(npu_report_step(report, index, &step));
    bytes += step.bytes;
  }
  // The plan took dynamic dimensions as 1, and the work grows with them.
  size_t input_bytes = 0;
  for (size_t index = 0; index < whole.input_count; ++index) {
    const npu_descriptor input = describe(graph, Side::kInput, index);
    std::vector<int64_t> least(input.shape, input.shape + std::max(input.rank, 0));
    for (int64_t& size : least) size = std::abs(size);
    input_bytes += byte_size(input.real_type, least);
  }
  const uint64_t growth = std::min(kBriefBytes / bytes, kBriefMacs / (plan.macs + 1));
  return std::min<uint64_t>(input_bytes * growth, kBriefBytes);
}

std::optional<std::vector<Term>> run_briefly(ErlNifEnv* env, npu_graph* graph, size_t most_bytes,
                                             const std::vector<Tensor>& inputs, bool quantize,
                                             bool as_tensors) {
  check(npu_graph_check_input_count(graph, inputs.size()));
  npu_job* job = nullptr;
  check(npu_job_create(graph, &job));
  const auto owner = own<npu_job_release>(job);
  if (quantize) check(npu_job_set_option(job, "quantize", "true"));
  size_t bytes = 0;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const npu_tensor input = inputs[index].view(env);
    bytes += input.size;
    if (bytes > most_bytes) return std::nullopt;
    check(npu_job_bind_input(job, index, &input));
  }
  const npu_status status = npu_job_run(job, kBriefNanoseconds);
  // A share of the process's time slice, so that a loop of such runs lets others in.
  enif_consume_timeslice(env, status == NPU_TIMEOUT ? 100 : 2);
  if (status == NPU_TIMEOUT) return std::nullopt;
  check(status);

  std::vector<Term> outputs(describe(graph).output_count);
  for (size_t index = 0; index < outputs.size(); ++index) {
    npu_tensor tensor = NPU_INIT(npu_tensor);
    check(npu_job_get_output(job, index, &tensor));
    outputs[index] =
        make_output(env, copy_to_binary(env, tensor.data, tensor.size), tensor, as_tensors);
  }
  return outputs;
}

}  // namespace nif
