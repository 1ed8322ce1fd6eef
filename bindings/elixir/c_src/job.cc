#include "job.h"

#include <chrono>

#include "report.h"

namespace nif {
namespace {

// From this size an output is written straight into its binary. Smaller ones are copied after the
// run, so that a long queue holds no memory for them.
constexpr size_t kBindOutputsFrom = size_t{64} << 10;

// A smaller input is quicker to copy than to keep alive.
constexpr size_t kBorrowInputsFrom = 1024;

// Putting a scheduler to sleep and waking it takes longer than a tiny graph does.
constexpr std::chrono::microseconds kLinger(15);

// 0 if only the run can tell.
size_t output_size(const npu_descriptor& output, bool quantize) {
  if (!quantize || output.size == 0 || output.real_type == output.type) return output.size;
  return byte_size(output.real_type, {output.shape, static_cast<size_t>(output.rank)});
}

std::vector<Term> copies(ErlNifEnv* env, std::vector<Term> terms) {
  for (Term& term : terms) term.raw = enif_make_copy(env, term.raw);
  return terms;
}

}  // namespace

// Sole use of the job for the length of a call. A second user gets an error instead of waiting.
class Job::Turn {
 public:
  explicit Turn(Job& job) : job_(job) {
    const std::lock_guard lock(job_.mutex_);
    if (job_.closed_) throw closed_error(kName);
    if (job_.in_call_ || job_.run_) {
      throw Failure(NPU_INVALID_ARGUMENT,
                    "the job is in use by another process; give each process its own");
    }
    job_.in_call_ = true;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  ~Turn() {
    if (passed_on_) return;
    std::unique_ptr<Work> closing;  // released after the lock
    const std::lock_guard lock(job_.mutex_);
    job_.in_call_ = false;
    if (job_.closed_) closing = std::move(job_.work_);
  }

  // Needs the lock.
  void pass_to(std::unique_ptr<Run> run) {
    job_.run_ = std::move(run);
    job_.in_call_ = false;
    passed_on_ = true;
  }

 private:
  Job& job_;
  bool passed_on_ = false;
};

Request read(ErlNifEnv* env, Term term, As<Request> /*as*/) {
  const auto items = tuple_items(env, term);
  if (!items || items->size() != 4)
    throw BadTerm(env, term, "{tag, timeout, when_full, recipient}");
  const Term tag{(*items)[0]};
  const Term timeout{(*items)[1]};
  const Term when_full{(*items)[2]};
  if (enif_is_ref(env, tag.raw) == 0) throw BadTerm(env, tag, "a reference");
  const bool wait = is_atom(env, when_full, "wait");
  if (!wait && !is_atom(env, when_full, "refuse")) {
    throw BadTerm(env, when_full, ":wait or :refuse");
  }
  ErlNifPid recipient{};
  if (enif_get_local_pid(env, (*items)[3], &recipient) == 0)
    throw BadTerm(env, {(*items)[3]}, "a local pid");
  return {tag,
          is_atom(env, timeout, "nil") ? NPU_NO_TIMEOUT : read_integer(env, timeout, 0, INT64_MAX),
          wait ? uint32_t{NPU_SUBMIT_WAIT_FOR_ROOM} : 0, recipient};
}

Job::Job(std::shared_ptr<npu_graph> graph, bool quantize, bool profile)
    : quantize_(quantize), work_(std::make_unique<Work>()) {
  npu_job* job = nullptr;
  check(npu_job_create(graph.get(), &job));
  work_->job = share<npu_job_release>(job);
  work_->inputs.resize(describe(graph.get()).input_count);
  work_->graph = std::move(graph);
  if (quantize) check(npu_job_set_option(job, "quantize", "true"));
  if (profile) check(npu_job_set_option(job, "profile", "true"));
}

void Job::borrow(ErlNifEnv* env, size_t index, Tensor input) {
  if (const npu_tensor small = input.view(env); small.size < kBorrowInputsFrom) {
    check(npu_job_set_input(work_->job.get(), index, &small));
    work_->inputs[index].reset();
    work_->notes.erase(index);
    return;
  }
  BorrowedInput borrowed{{}, std::move(input)};
  borrowed.tensor.data.term = borrowed.env.keep(borrowed.tensor.data.term);
  const npu_tensor view = borrowed.tensor.view(borrowed.env.get());
  check(npu_job_bind_input(work_->job.get(), index, &view));
  work_->inputs[index] = std::move(borrowed);
  work_->notes.erase(index);
}

std::vector<size_t> Job::input_indices(ErlNifEnv* env, const std::vector<Term>& keys) {
  const Turn turn(*this);
  return find_inputs(env, work_->graph.get(), keys);
}

void Job::load_input(ErlNifEnv* env, Term key, Tensor input) {
  const Turn turn(*this);
  borrow(env, find_tensor(env, work_->graph.get(), Side::kInput, key), std::move(input));
}

void Job::load_inputs(ErlNifEnv* env, std::vector<Tensor> inputs) {
  const Turn turn(*this);
  check(npu_graph_check_input_count(work_->graph.get(), inputs.size()));
  for (size_t index = 0; index < inputs.size(); ++index)
    borrow(env, index, std::move(inputs[index]));
}

void Job::note_input(ErlNifEnv* env, Term key, Binary note) {
  const Turn turn(*this);
  const size_t index = find_tensor(env, work_->graph.get(), Side::kInput, key);
  const auto bytes = note.bytes(env);
  work_->notes[index].assign(bytes.begin(), bytes.end());
}

std::vector<Term> Job::output_notes(ErlNifEnv* env) {
  const Turn turn(*this);
  return copies(env, kept_outputs().notes);
}

// Every run binds afresh, since the last run's buffers now belong to the VM. Allocating touches
// no page; the run does that.
void Job::bind_large_outputs(Run& run) {
  const npu_graph* graph = work_->graph.get();
  run.bound_outputs = std::vector<std::optional<Buffer>>(describe(graph).output_count);
  for (size_t index = 0; index < run.bound_outputs.size(); ++index) {
    const npu_descriptor output = describe(graph, Side::kOutput, index);
    const size_t size = output_size(output, quantize_);
    if (size < kBindOutputsFrom || (output.flags & NPU_DESCRIPTOR_UNPROVEN_SHAPE) != 0) continue;
    const Buffer& buffer = run.bound_outputs[index].emplace(size);
    check(npu_job_bind_output(work_->job.get(), index, buffer.data(), size));
  }
}

void Job::submit(ErlNifEnv* env, const Request& request, Answer answer) {
  Turn turn(*this);
  auto run = std::make_unique<Run>();
  run->tag = run->env.keep(request.tag);
  run->answer = answer;
  enif_self(env, &run->caller);
  run->recipient = request.recipient;
  bind_large_outputs(*run);

  // The callback and the caller's death wait for this lock, and so find the run in place.
  const std::lock_guard lock(mutex_);
  if (closed_) throw closed_error(kName);
  if (enif_monitor_process(env, slot(), &run->caller, &run->monitor) != 0) {
    throw Failure(NPU_CANCELLED, "the caller has exited");
  }
  const auto callback = [](npu_job*, npu_status status, void* self) {
    static_cast<Job*>(self)->finish(status);
  };
  const npu_status status =
      npu_job_submit(work_->job.get(), request.timeout_ns, request.flags, callback, this);
  if (status != NPU_OK) enif_demonitor_process(env, slot(), &run->monitor);
  check(status);
  enif_keep_resource(slot());
  cancelled_ = false;
  turn.pass_to(std::move(run));
}

std::vector<Term> Job::take_outputs(ErlNifEnv* env, Run& run) {
  std::vector<Term> outputs(run.bound_outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    npu_tensor tensor = NPU_INIT(npu_tensor);
    check(npu_job_get_output(work_->job.get(), index, &tensor));
    auto& bound = run.bound_outputs[index];
    const Term data = bound && bound->size() == tensor.size
                          ? bound->into_term(env)
                          : copy_to_binary(env, tensor.data, tensor.size);
    outputs[index] = make_output(env, data, tensor, run.answer != Answer::kBinaries);
  }
  return outputs;
}

Term Job::result(Run& run, npu_status status) noexcept {
  ErlNifEnv* env = run.env.get();
  try {
    work_->outputs.reset();
    if (status != NPU_OK) throw Failure(npu_job_error(work_->job.get()));
    if (run.answer != Answer::kKeepOutputs) {
      return pair(env, atom(env, "ok"), take_outputs(env, run));
    }
    auto outputs = std::make_unique<Outputs>();
    outputs->tensors = take_outputs(outputs->env.get(), run);
    for (const auto& [index, note] : work_->notes)
      outputs->notes.push_back(copy_to_binary(outputs->env.get(), note.data(), note.size()));
    work_->outputs = std::move(outputs);
    return atom(env, "ok");
  } catch (...) {
    return current_error(env);
  }
}

void Job::finish(npu_status status) noexcept {
  std::unique_lock lock(mutex_);
  Run& run = *run_;
  lock.unlock();

  const Term reply = pair(run.env.get(), run.tag, result(run, status));

  std::unique_ptr<Work> closing;  // The rest of it is freed after the reply, which need not wait.
  lock.lock();
  if (closed_ || run.answer != Answer::kKeepOutputs) {
    // Before the reply, so that the caller's next run finds this one's memory in the pool.
    closed_ = true;
    closing = std::move(work_);
    lock.unlock();
    closing->job.reset();
    lock.lock();
  }
  // Sent under the lock: once `state` no longer says running, the reply is in the mailbox.
  const std::unique_ptr<Run> finished = std::move(run_);
  enif_send(nullptr, &run.recipient, run.env.get(), reply.raw);
  lock.unlock();
  has_replied_ = true;
  enif_demonitor_process(nullptr, slot(), &run.monitor);
  enif_release_resource(slot());
}

void Job::linger() const {
  const auto end = std::chrono::steady_clock::now() + kLinger;
  while (!has_replied_ && std::chrono::steady_clock::now() < end) {
  }
}

const Job::Outputs& Job::kept_outputs() const {
  if (!work_->outputs) {
    throw Failure(NPU_INVALID_ARGUMENT, "the job has no outputs until a run succeeds");
  }
  return *work_->outputs;
}

Term Job::output(ErlNifEnv* env, Term key) {
  const Turn turn(*this);
  const size_t index = find_tensor(env, work_->graph.get(), Side::kOutput, key);
  return {enif_make_copy(env, kept_outputs().tensors[index].raw)};
}

std::vector<Term> Job::outputs(ErlNifEnv* env) {
  const Turn turn(*this);
  return copies(env, kept_outputs().tensors);
}

void Job::reset() {
  const Turn turn(*this);
  check(npu_job_reset(work_->job.get()));
}

std::vector<Term> Job::states(ErlNifEnv* env) {
  const Turn turn(*this);
  std::vector<Term> tensors(describe(work_->graph.get()).state_count);
  for (size_t index = 0; index < tensors.size(); ++index) {
    npu_tensor tensor = NPU_INIT(npu_tensor);
    check(npu_job_get_state(work_->job.get(), index, &tensor));
    tensors[index] = make_output(env, copy_to_binary(env, tensor.data, tensor.size), tensor, true);
  }
  return tensors;
}

void Job::set_states(ErlNifEnv* env, const std::vector<Tensor>& states) {
  const Turn turn(*this);
  std::vector<npu_tensor> tensors(states.size());
  std::vector<const npu_tensor*> pointers;
  for (size_t index = 0; index < states.size(); ++index)
    pointers.push_back(&(tensors[index] = states[index].view(env)));
  check(npu_job_set_state(work_->job.get(), pointers.data(), pointers.size()));
}

void Job::rewind(int64_t length) {
  const Turn turn(*this);
  check(npu_job_rewind(work_->job.get(), length));
}

Term Job::profile(ErlNifEnv* env) {
  const Turn turn(*this);
  npu_report* report = nullptr;
  check(npu_job_profile(work_->job.get(), &report));
  return consume_report(env, report);
}

void Job::cancel_locked() {
  cancelled_ = true;
  if (run_ && work_) npu_job_cancel(work_->job.get());
}

void Job::cancel() {
  const std::lock_guard lock(mutex_);
  cancel_locked();
}

Term Job::state(ErlNifEnv* env) {
  const std::lock_guard lock(mutex_);
  if (run_) return atom(env, "running");
  return atom(env, cancelled_ ? "cancelled" : "idle");
}

void Job::close() {
  std::unique_ptr<Work> closing;  // released after the lock
  const std::lock_guard lock(mutex_);
  closed_ = true;
  cancel_locked();
  if (!in_call_ && !run_) closing = std::move(work_);
}

void Job::process_down(const ErlNifMonitor& monitor) {
  const std::lock_guard lock(mutex_);
  // The caller of an earlier run has no say over this one.
  if (run_ && enif_compare_monitors(&run_->monitor, &monitor) == 0) cancel_locked();
}

Term run_start(ErlNifEnv* env, Graph* graph, std::vector<Tensor> inputs, bool quantize,
               bool as_tensors, const Request& request) {
  const std::shared_ptr<npu_graph> handle = graph->get();
  const bool caller_waits = request.flags == NPU_SUBMIT_WAIT_FOR_ROOM;
  if (caller_waits && graph->brief_bytes > 0) {
    if (const auto outputs =
            run_briefly(env, handle.get(), graph->brief_bytes, inputs, quantize, as_tensors)) {
      const Term reply = pair(env, request.tag, pair(env, atom(env, "ok"), *outputs));
      enif_send(env, &request.recipient, nullptr, reply.raw);
      return request.tag;
    }
  }
  auto owner = std::make_unique<Job>(handle, quantize, false);
  Job& job = *owner;
  job.load_inputs(env, std::move(inputs));
  const Term term = Resource::adopt(env, std::move(owner));
  try {
    job.submit(env, request, as_tensors ? Answer::kTensors : Answer::kBinaries);
  } catch (...) {
    job.close();  // a refused run does not hold its inputs until the next garbage collection
    throw;
  }
  if (caller_waits) job.linger();
  return term;
}

std::vector<size_t> input_indices(ErlNifEnv* env, Term graph_or_job,
                                  const std::vector<Term>& keys) {
  if (auto* job = dynamic_cast<Job*>(Resource::find(env, graph_or_job)))
    return job->input_indices(env, keys);
  return find_inputs(env, decode<Graph*>(env, graph_or_job)->get().get(), keys);
}

Term job_new(ErlNifEnv* env, Graph* graph, bool quantize, bool profile) {
  return Resource::adopt(env, std::make_unique<Job>(graph->get(), quantize, profile));
}

void job_load_input(ErlNifEnv* env, Job* job, Term key, Tensor input) {
  job->load_input(env, key, std::move(input));
}

void job_load_inputs(ErlNifEnv* env, Job* job, std::vector<Tensor> inputs) {
  job->load_inputs(env, std::move(inputs));
}

void job_note_input(ErlNifEnv* env, Job* job, Term key, Binary note) {
  job->note_input(env, key, note);
}

std::vector<Term> job_output_notes(ErlNifEnv* env, Job* job) { return job->output_notes(env); }

void job_submit(ErlNifEnv* env, Job* job, const Request& request) {
  job->submit(env, request, Answer::kKeepOutputs);
}

Term job_output(ErlNifEnv* env, Job* job, Term key) { return job->output(env, key); }
std::vector<Term> job_outputs(ErlNifEnv* env, Job* job) { return job->outputs(env); }
void job_reset(ErlNifEnv* /*env*/, Job* job) { job->reset(); }
std::vector<Term> job_get_states(ErlNifEnv* env, Job* job) { return job->states(env); }
void job_set_states(ErlNifEnv* env, Job* job, const std::vector<Tensor>& states) {
  job->set_states(env, states);
}
void job_rewind(ErlNifEnv* /*env*/, Job* job, int64_t length) { job->rewind(length); }
Term job_profile(ErlNifEnv* env, Job* job) { return job->profile(env); }
void job_cancel(ErlNifEnv* /*env*/, Job* job) { job->cancel(); }
Term job_state(ErlNifEnv* env, Job* job) { return job->state(env); }

}  // namespace nif
