#include "runtime/job.h"

#include <utility>

#include "boundary.h"
#include "process/thread_poll.h"

using namespace npu;
using namespace npu::capi;
using Claim = runtime::Job::Claim;

struct npu_job : runtime::Job {
  using Job::Job;

  // The caller's reference. A run holds another, so the job outlives a release.
  std::shared_ptr<npu_job> handle;
};

namespace {

// The tensor points into `spec`.
void write_tensor(const ir::Typespec& spec, const void* data, npu_tensor* out_tensor) {
  write_struct(npu_tensor{.data = data,
                          .size = static_cast<size_t>(spec.byte_size()),
                          .type = static_cast<npu_type>(spec.type),
                          .rank = spec.shape.rank(),
                          .shape = spec.shape.begin()},
               out_tensor, "out_tensor");
}

}  // namespace

npu_status npu_job_create(npu_graph* graph, npu_job** out_job) {
  return guard([&] {
    npu_job*& result = NPU_REQUIRED(out_job);
    auto job = std::make_shared<npu_job>(NPU_REQUIRED(graph).graph);
    result = job.get();
    result->handle = std::move(job);
  });
}

void npu_job_release(npu_job* job) {
  if (job == nullptr) return;
  job->note_release();
  const std::shared_ptr<npu_job> last_use = std::move(job->handle);
}

npu_status npu_job_set_option(npu_job* job, const char* key, const char* value) {
  return guard(
      [&] { Claim(NPU_REQUIRED(job))->set_option(&NPU_REQUIRED(key), &NPU_REQUIRED(value)); });
}

npu_status npu_job_set_input(npu_job* job, size_t index, const npu_tensor* tensor) {
  return guard([&] { Claim(NPU_REQUIRED(job))->set_input(index, to_tensor(tensor, "tensor")); });
}

npu_status npu_job_bind_input(npu_job* job, size_t index, const npu_tensor* tensor) {
  return guard([&] { Claim(NPU_REQUIRED(job))->bind_input(index, to_tensor(tensor, "tensor")); });
}

npu_status npu_job_bind_output(npu_job* job, size_t index, void* data, size_t capacity) {
  return guard([&] { Claim(NPU_REQUIRED(job))->bind_output(index, data, to_size(capacity)); });
}

npu_status npu_job_run(npu_job* job, int64_t timeout_ns) {
  return guard([&] { NPU_REQUIRED(job).run(timeout_ns); });
}

npu_status npu_job_get_output(npu_job* job, size_t index, npu_tensor* out_tensor) {
  return guard([&] {
    const Claim runner(NPU_REQUIRED(job));
    const auto& [spec, data] = runner->output(index);
    write_tensor(spec, data, out_tensor);
  });
}

npu_status npu_job_get_state(npu_job* job, size_t index, npu_tensor* out_tensor) {
  return guard([&] {
    const Claim runner(NPU_REQUIRED(job));
    const auto [spec, data] = runner->state(index);
    write_tensor(*spec, data, out_tensor);
  });
}

npu_status npu_job_set_state(npu_job* job, const npu_tensor* const* tensors, size_t count) {
  return guard([&] {
    check_list(tensors, count, "tensors");
    std::vector<runtime::HostTensor> values;
    for (const npu_tensor* tensor : std::span(tensors, count))
      values.push_back(to_tensor(tensor, "tensors"));
    Claim(NPU_REQUIRED(job))->set_states(values);
  });
}

npu_status npu_job_rewind(npu_job* job, int64_t length) {
  return guard([&] { Claim(NPU_REQUIRED(job))->rewind(length); });
}

npu_status npu_job_reset(npu_job* job) {
  return guard([&] { Claim(NPU_REQUIRED(job))->reset_state(); });
}

npu_status npu_job_submit(npu_job* job, int64_t timeout_ns, uint32_t flags,
                          npu_job_callback callback, void* user_data) {
  return guard([&] {
    check_flags(flags, NPU_SUBMIT_WAIT_FOR_ROOM);
    NPU_REQUIRED(job).submit(timeout_ns, flags != 0, [=](const Error* error) {
      if (callback == nullptr) return;
      callback(job, error == nullptr ? NPU_OK : static_cast<npu_status>(error->kind()), user_data);
    });
  });
}

npu_status npu_job_wait(npu_job* job, int64_t timeout_ns, int32_t* out_finished) {
  return guard([&] {
    const auto survives_release = NPU_REQUIRED(job).shared_from_this();
    const bool finished = job->wait(timeout_ns);
    if (out_finished != nullptr) *out_finished = finished ? 1 : 0;
    if (!finished) fail(ErrorKind::kTimeout, "the wait ended, and the run goes on");
    if (const auto error = job->error()) throw Error(*error);
  });
}

npu_status npu_job_cancel(npu_job* job) {
  return guard([&] { NPU_REQUIRED(job).cancel(); });
}

const char* npu_job_error(const npu_job* job) {
  const char* message = "";
  const npu_status status = guard([&] {
    if (const auto error = NPU_REQUIRED(job).error()) message = error->what();
  });
  return status == NPU_OK ? message : npu_last_error();
}

npu_status npu_job_set_poll(npu_job* job, npu_poll poll, void* user_data) {
  return guard([&] { NPU_REQUIRED(job).set_poll(poll, user_data); });
}

void npu_thread_set_poll(npu_poll poll, void* user_data) { set_thread_poll(poll, user_data); }

npu_status npu_job_profile(npu_job* job, npu_report** out_report) {
  return guard([&] {
    npu_report*& result = NPU_REQUIRED(out_report);
    result = make_report(Claim(NPU_REQUIRED(job))->profile());
  });
}
