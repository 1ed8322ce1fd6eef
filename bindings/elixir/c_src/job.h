// Runs. A scheduler only lends the inputs and submits; a library thread sends the reply.
#pragma once

#include <atomic>
#include <map>

#include "graph.h"
#include "tensor.h"

namespace nif {

// What a run answers with: {tag, {:ok, outputs}}, or {tag, :ok} if the job keeps its outputs.
enum class Answer : uint8_t { kBinaries, kTensors, kKeepOutputs };

// Read from {tag, timeout_ns | nil, :wait | :refuse, recipient}; the third is what a full queue
// does.
struct Request {
  Term tag;
  int64_t timeout_ns = NPU_NO_TIMEOUT;
  uint32_t flags = 0;
  ErlNifPid recipient{};
};
Request read(ErlNifEnv* env, Term term, As<Request> as);

class Job final : public Resource {
 public:
  static constexpr const char* kName = "job";

  Job(std::shared_ptr<npu_graph> graph, bool quantize, bool profile);

  std::vector<size_t> input_indices(ErlNifEnv* env, const std::vector<Term>& keys);
  void load_input(ErlNifEnv* env, Term key, Tensor input);
  void load_inputs(ErlNifEnv* env, std::vector<Tensor> inputs);
  // A note lasts until its input is replaced, and a run's outputs keep those that
  // its inputs had.
  void note_input(ErlNifEnv* env, Term key, Binary note);
  std::vector<Term> output_notes(ErlNifEnv* env);
  // A job that answers with its outputs has no further use, and closes itself.
  void submit(ErlNifEnv* env, const Request& request, Answer answer);
  Term output(ErlNifEnv* env, Term key);
  std::vector<Term> outputs(ErlNifEnv* env);
  void reset();
  std::vector<Term> states(ErlNifEnv* env);
  void set_states(ErlNifEnv* env, const std::vector<Tensor>& states);
  void rewind(int64_t length);
  Term profile(ErlNifEnv* env);

  // Spins for a few microseconds, in case the first reply is about to be sent.
  void linger() const;
  void cancel();
  // :running until the reply is sent; then :cancelled if cancel was called, or else :idle.
  Term state(ErlNifEnv* env);
  void close() override;
  void process_down(const ErlNifMonitor& monitor) override;

 private:
  class Turn;

  struct BorrowedInput {
    OwnedEnv env;
    Tensor tensor;
  };

  struct Outputs {
    OwnedEnv env;
    std::vector<Term> tensors;
    std::vector<Term> notes;
  };

  // All that closing lets go of. Whoever has the turn may use it without the lock.
  struct Work {
    std::shared_ptr<npu_graph> graph;
    std::vector<std::optional<BorrowedInput>> inputs;
    std::map<size_t, std::string> notes;
    std::unique_ptr<Outputs> outputs;
    std::shared_ptr<npu_job> job;
  };

  struct Run {
    OwnedEnv env;
    Term tag;
    Answer answer = Answer::kBinaries;
    ErlNifPid caller{};
    ErlNifPid recipient{};
    ErlNifMonitor monitor{};
    std::vector<std::optional<Buffer>> bound_outputs;
  };

  void borrow(ErlNifEnv* env, size_t index, Tensor input);
  void bind_large_outputs(Run& run);
  [[nodiscard]] const Outputs& kept_outputs() const;
  std::vector<Term> take_outputs(ErlNifEnv* env, Run& run);
  Term result(Run& run, npu_status status) noexcept;
  void finish(npu_status status) noexcept;
  void cancel_locked();

  const bool quantize_;
  // Held only briefly, since normal schedulers take it.
  std::mutex mutex_;
  std::unique_ptr<Work> work_;
  std::unique_ptr<Run> run_;  // has the turn while it exists
  bool in_call_ = false;      // a call has the turn
  bool closed_ = false;
  bool cancelled_ = false;
  std::atomic<bool> has_replied_ = false;
};

// Gives the job, or the tag if the reply has been sent already.
Term run_start(ErlNifEnv* env, Graph* graph, std::vector<Tensor> inputs, bool quantize,
               bool as_tensors, const Request& request);

// A job outlives the closing of its graph, so it answers for itself.
std::vector<size_t> input_indices(ErlNifEnv* env, Term graph_or_job, const std::vector<Term>& keys);

Term job_new(ErlNifEnv* env, Graph* graph, bool quantize, bool profile);
void job_load_input(ErlNifEnv* env, Job* job, Term key, Tensor input);
void job_load_inputs(ErlNifEnv* env, Job* job, std::vector<Tensor> inputs);
void job_note_input(ErlNifEnv* env, Job* job, Term key, Binary note);
std::vector<Term> job_output_notes(ErlNifEnv* env, Job* job);
void job_submit(ErlNifEnv* env, Job* job, const Request& request);
Term job_output(ErlNifEnv* env, Job* job, Term key);
std::vector<Term> job_outputs(ErlNifEnv* env, Job* job);
void job_reset(ErlNifEnv* env, Job* job);
std::vector<Term> job_get_states(ErlNifEnv* env, Job* job);
void job_set_states(ErlNifEnv* env, Job* job, const std::vector<Tensor>& states);
void job_rewind(ErlNifEnv* env, Job* job, int64_t length);
Term job_profile(ErlNifEnv* env, Job* job);
void job_cancel(ErlNifEnv* env, Job* job);
Term job_state(ErlNifEnv* env, Job* job);

}  // namespace nif
