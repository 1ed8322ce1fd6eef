// Runs a subgraph over a series, piece by piece.

#include <algorithm>
#include <deque>
#include <exception>
#include <utility>
#include <vector>

#include "backends/cpu/engine/executor.h"
#include "base/arithmetic.h"
#include "ir/ops/spiking.h"

namespace npu::cpu {
namespace {

// The widest value of a piece has about so many elements, so that a few stay in the second cache.
constexpr int64_t kPieceElements = 32 << 10;
// Threads meet, and see a stop request, after about so much work each.
constexpr double kScanRoundCycles = 400e3;
constexpr double kPieceOverheadCycles = 600;

// How a series of [steps, batch] is cut up.
struct ScanCuts {
  int64_t steps;
  int64_t batch;
  int64_t piece_steps;
  int64_t piece_samples;
  // Along time, and across the batch.
  int64_t pieces;
  int64_t groups;
  int64_t pieces_per_round;
  double piece_cycles;
  // Each state has a spare in scratch memory, at this offset. Pieces write it and the output in
  // turn.
  std::vector<int64_t> spare_offsets;
  std::vector<bool> is_at_rest;
  // Where a thread keeps its piece of each input series, unless that lies in one run.
  std::vector<int64_t> staging_offsets;
};

struct ScanThreads final : Workspace {
  struct Thread {
    explicit Thread(const Program& body) : executor(body) {}
    Executor executor;
    // Never stopped: only the thread that owns a run may watch its control.
    RunControl control;
    std::exception_ptr error;
  };

  ScanThreads(const Program& body, int threads) {
    for (int thread_index = 0; thread_index < threads; ++thread_index)
      per_thread.emplace_back(body);
  }
  int64_t bytes() const override {
    int64_t total = 0;
    for (const Thread& own : per_thread) total += own.executor.working_bytes();
    return total;
  }

  std::deque<Thread> per_thread;
};

void copy_float_rows(float* to, int64_t to_stride, const float* from, int64_t from_stride,
                     int64_t rows, int64_t length) {
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(from + row * from_stride, length, to + row * to_stride);
  }
}

class ScanKernel final : public Kernel {
 public:
  ScanKernel(const ir::Operands& operands, const Target& target)
      : scan_(operands.attributes<ir::Scan>()),
        threads_(target.threads),
        body_(compile_subgraph(target, 0)),
        series_inputs_(operands.in.size() - scan_.states),
        series_outputs_(operands.out.size() - scan_.states) {
    std::vector<ir::Shape> one_step;
    for (const ir::Value& input : operands.in) {
      const int64_t width = input_widths_.emplace_back(input.shape[-1]);
      one_step.push_back(input.shape.rank() == 3 ? ir::Shape{1, 1, width} : ir::Shape{1, width});
    }
    for (const ir::Value& output : operands.out) output_widths_.push_back(output.shape[-1]);
    for (const StepRecord& step : body_->plan(one_step).steps) step_macs_ += step.macs;
    for (const ir::Value& value : body_->graph().values) {
      if (value.shape.rank() != 3 || value.shape[0] != ir::kDynamic) continue;
      widest_ = std::max(widest_, value.shape[2]);
      step_cycles_ += static_cast<double>(value.shape[2]) / 4;
    }
    step_cycles_ += static_cast<double>(step_macs_) / 40;
  }

  int64_t packed_bytes() const override { return body_->weight_bytes(); }

  std::unique_ptr<Workspace> make_workspace() const override {
    return std::make_unique<ScanThreads>(*body_, threads_);
  }

  Step plan(const ir::Operands& operands) const override {
    ScanCuts cuts = cut(operands.in[0].shape[0], operands.in[0].shape[1]);
    Step step{.kernel = scan_.step_by_step ? "scan_steps" : "scan_blocks",
              .macs = cuts.steps * cuts.batch * step_macs_};
    const auto reserve = [](int64_t& bytes, int64_t count) {
      const int64_t offset = bytes / int64_t{sizeof(float)};
      bytes += round_up(count * int64_t{sizeof(float)}, kAlignment);
      return offset;
    };
    for (size_t input = 0; input < operands.in.size(); ++input) {
      const int64_t width = input_widths_[input];
      if (input < series_inputs_) {
        cuts.staging_offsets.push_back(
            reserve(step.thread_scratch_bytes, cuts.piece_steps * cuts.piece_samples * width));
      } else {
        cuts.spare_offsets.push_back(reserve(step.scratch_bytes, cuts.batch * width));
        cuts.is_at_rest.push_back(operands.in[input].shape[0] == 0);
      }
    }
    step.run = [this, cuts = std::move(cuts)](StepContext& context) { run(context, cuts); };
    return step;
  }

 private:
  ScanCuts cut(int64_t steps, int64_t batch) const {
    // A lone sample leaves the threads to share each of the subgraph's steps.
    const int64_t rows = ceil_div(kPieceElements, widest_) * (batch == 1 ? threads_ : 1);
    ScanCuts cuts{.steps = steps, .batch = batch};
    cuts.piece_steps = scan_.step_by_step ? 1 : std::clamp<int64_t>(steps, 1, rows);
    const int64_t share = std::max<int64_t>(ceil_div(batch, threads_), 1);
    cuts.piece_samples = ceil_div(share, ceil_div(share, rows / cuts.piece_steps));
    cuts.pieces = ceil_div(steps, cuts.piece_steps);
    cuts.groups = ceil_div(batch, cuts.piece_samples);
    cuts.piece_cycles = kPieceOverheadCycles +
                        step_cycles_ * static_cast<double>(cuts.piece_steps * cuts.piece_samples);
    cuts.pieces_per_round = 1 + static_cast<int64_t>(kScanRoundCycles / cuts.piece_cycles);
    return cuts;
  }

  // Where a state is once so many pieces have run. After the last, that is the output.
  float* state_after(const StepContext& context, const ScanCuts& cuts, size_t state,
                     int64_t pieces) const {
    return (cuts.pieces - pieces) % 2 == 0 ? context.out<float>(series_outputs_ + state)
                                           : context.scratch<float>() + cuts.spare_offsets[state];
  }

  void run(const StepContext& context, const ScanCuts& cuts) const {
    for (size_t state = 0; state < scan_.states; ++state) {
      const int64_t count = cuts.batch * input_widths_[series_inputs_ + state];
      float* first = state_after(context, cuts, state, 0);
      cuts.is_at_rest[state] ? std::fill_n(first, count, 0.0F)
                             : std::copy_n(context.in<float>(series_inputs_ + state), count, first);
    }

    auto& per_thread = context.workspace<ScanThreads>().per_thread;
    if (cuts.groups == 1) {
      for (int64_t piece = 0; piece < cuts.pieces; ++piece) run_piece(context, cuts, 0, piece, 0);
      return;
    }
    for (auto& own : per_thread) own.error = nullptr;
    const MemoryBudget budget = MemoryBudget::current();
    for (int64_t first = 0; first < cuts.pieces; first += cuts.pieces_per_round) {
      const int64_t last = std::min(first + cuts.pieces_per_round, cuts.pieces);
      const double cycles = cuts.piece_cycles * static_cast<double>(last - first);
      context.parallel(cuts.groups, cycles, [&](int64_t begin, int64_t end, int thread_index) {
        const MemoryScope counted(budget);
        try {
          for (int64_t group = begin; group < end; ++group) {
            for (int64_t piece = first; piece < last; ++piece) {
              run_piece(context, cuts, group, piece, thread_index);
            }
          }
        } catch (const std::exception&) {
          per_thread[thread_index].error = std::current_exception();
        }
      });
      for (const auto& own : per_thread) {
        if (own.error) std::rethrow_exception(own.error);
      }
    }
  }

  void run_piece(const StepContext& context, const ScanCuts& cuts, int64_t group, int64_t piece,
                 int thread_index) const {
    auto& own = context.workspace<ScanThreads>().per_thread[thread_index];
    Executor& body = own.executor;
    const int64_t sample = group * cuts.piece_samples;
    const int64_t samples = std::min(cuts.piece_samples, cuts.batch - sample);
    const int64_t steps = std::min(cuts.piece_steps, cuts.steps - piece * cuts.piece_steps);
    const int64_t row = piece * cuts.piece_steps * cuts.batch + sample;
    const bool is_one_run = steps == 1 || samples == cuts.batch;
    constexpr int64_t kFloat = sizeof(float);

    for (size_t input = 0; input < series_inputs_; ++input) {
      const int64_t width = input_widths_[input];
      const float* from = context.in<float>(input) + row * width;
      float* staged = context.thread_scratch<float>(thread_index) + cuts.staging_offsets[input];
      if (!is_one_run) {
        copy_float_rows(staged, samples * width, from, cuts.batch * width, steps, samples * width);
      }
      body.set_input(input, {steps, samples, width}, is_one_run ? from : staged);
    }
    for (size_t output = 0; output < series_outputs_; ++output) {
      const int64_t width = output_widths_[output];
      body.offer_output(output, is_one_run ? context.out<float>(output) + row * width : nullptr,
                        steps * samples * width * kFloat);
    }
    for (size_t state = 0; state < scan_.states; ++state) {
      const int64_t width = input_widths_[series_inputs_ + state];
      body.set_input(series_inputs_ + state, {samples, width},
                     state_after(context, cuts, state, piece) + sample * width);
      // Every output of the subgraph comes from a step, which takes an offer that fits.
      body.offer_output(series_outputs_ + state,
                        state_after(context, cuts, state, piece + 1) + sample * width,
                        samples * width * kFloat);
    }

    if (cuts.groups == 1) {
      // The scan's own row has the work of its body.
      body.run_within(context, nullptr);
    } else {
      body.run(thread_index == 0 ? context.control() : own.control);
    }

    for (size_t output = 0; output < series_outputs_ && !is_one_run; ++output) {
      const int64_t width = output_widths_[output];
      copy_float_rows(context.out<float>(output) + row * width, cuts.batch * width,
                      static_cast<const float*>(body.output(output).data), samples * width, steps,
                      samples * width);
    }
  }

  const ir::Scan scan_;
  const int threads_;
  const std::unique_ptr<const Program> body_;
  const size_t series_inputs_;
  const size_t series_outputs_;
  std::vector<int64_t> input_widths_;
  std::vector<int64_t> output_widths_;
  // The widest tensor has this size for one time step of one sample.
  int64_t widest_ = 1;
  int64_t step_macs_ = 0;
  double step_cycles_ = 0;
};

std::unique_ptr<Kernel> make_scan(const ir::Operands& operands, const Target& target) {
  return std::make_unique<ScanKernel>(operands, target);
}

Step plan_as_series(const ir::Operands& operands, const Target& /*target*/) {
  return view_step(operands);
}

}  // namespace

KernelRows scan_kernels() {
  return {{&ir::kScan, make_scan}, {&ir::kAsSeries, plain<plan_as_series>}};
}

}  // namespace npu::cpu
