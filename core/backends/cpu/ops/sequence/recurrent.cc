#include "ir/ops/recurrent.h"

#include <algorithm>
#include <array>
#include <vector>

#include "backends/cpu/ops/matmul/packed_matrix.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "backends/cpu/ops/sequence/lstm_cell.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

using ir::Recurrent;

// One direction multiplies by three matrices. The last has columns only in a GRU whose candidate
// has to wait for its reset gate.
enum DirectionMatrix { kInputMatrix, kRecurrentMatrix, kCandidateMatrix, kDirectionMatrices };
using DirectionWeights = std::array<PackedMatrix, kDirectionMatrices>;

struct RecurrentSizes {
  int64_t times;
  int64_t batch;
  int64_t cells;
  // A row of sums holds one gate after another, in the order of the weights.
  int64_t columns;

  // Scratch memory has rows of input sums for the whole sequence, three kinds of row for the batch,
  // and then the biases, the recurrent biases and the peepholes.
  int64_t scratch_bytes() const {
    return round_up((((times + 3) * batch + 3) * columns + kLstmSlack) * 4, kAlignment);
  }
};

// Runs one direction of a layer.
class RecurrentPass {
 public:
  RecurrentPass(const StepContext& context, const Recurrent& layer, const RecurrentSizes& sizes,
                const DirectionWeights& weights, int64_t direction, const Microkernels* fast)
      : context_(context),
        layer_(layer),
        sizes_(sizes),
        weights_(weights),
        direction_(direction),
        fast_(fast),
        activations_(&layer.activations[direction * layer.activations_each()]),
        input_sums_(context.scratch<float>()),
        recurrent_sums_(input_sums_ + sizes.times * sizes.batch * sizes.columns),
        candidate_sums_(recurrent_sums_ + sizes.batch * sizes.columns),
        reset_outputs_(candidate_sums_ + sizes.batch * sizes.columns),
        biases_(reset_outputs_ + sizes.batch * sizes.columns),
        recurrent_biases_(biases_ + sizes.columns),
        peepholes_(recurrent_biases_ + sizes.columns),
        variant_{.gate_limit = layer.limit, .couples_gates = layer.couples_gates} {
    std::copy_n(activations_, layer.activations_each(), variant_.activations.begin());
  }

  void run() const {
    lay_out_constants();
    start_state(Recurrent::kFirstOutput, 1);
    if (is_lstm()) start_state(Recurrent::kFirstCells, 2);
    weights_[kInputMatrix].multiply(context_, context_.in(Recurrent::kSequence),
                                    sizes_.times * sizes_.batch, input_sums_);
    const bool is_backward = direction_ == 1 || layer_.direction == Recurrent::Direction::kBackward;
    for (int64_t step = 0; step < sizes_.times; ++step) {
      context_.check_stop();
      advance(is_backward ? sizes_.times - 1 - step : step);
    }
  }

 private:
  // One sample at one time.
  struct Moment {
    int64_t sample;
    const float* input_sums;
    // The recurrent sums, which become the gates.
    float* gates;
    float* output;
  };

  bool candidate_waits() const { return weights_[kCandidateMatrix].columns() > 0; }
  bool is_lstm() const { return layer_.cell == Recurrent::Cell::kLstm; }
  float* state(size_t output, int64_t sample) const {
    return context_.out<float>(output) + (direction_ * sizes_.batch + sample) * sizes_.cells;
  }
  int64_t length(int64_t sample) const {
    const auto* lengths = context_.in<int32_t>(Recurrent::kLengths);
    return lengths != nullptr ? lengths[sample] : sizes_.times;
  }

  void lay_out_constants() const {
    const int64_t cells = sizes_.cells;
    const int64_t gates = layer_.gates();
    std::fill_n(biases_, 3 * sizes_.columns, 0.0F);
    const auto* biases = context_.in<float>(Recurrent::kBiases);
    if (const auto* peepholes = context_.in<float>(Recurrent::kPeepholes); peepholes && is_lstm()) {
      std::copy_n(peepholes + direction_ * 3 * cells, 3 * cells, peepholes_);
    }
    for (int64_t gate = 0; gate < gates && biases != nullptr; ++gate) {
      const int64_t to = gate * cells;
      const float* first = biases + (direction_ * 2 * gates + gate) * cells;
      const float* second = first + gates * cells;
      if (layer_.cell == Recurrent::Cell::kGru && layer_.resets_sum && gate == 2) {
        std::copy_n(first, cells, biases_ + to);
        std::copy_n(second, cells, recurrent_biases_);
      } else {
        std::transform(first, first + cells, second, biases_ + to, std::plus());
      }
    }
  }

  void start_state(int input, size_t output) const {
    const auto* first = context_.in<float>(input);
    for (int64_t sample = 0; sample < sizes_.batch; ++sample) {
      if (first == nullptr || length(sample) == 0) {
        std::fill_n(state(output, sample), sizes_.cells, 0.0F);
      } else {
        std::copy_n(first + (direction_ * sizes_.batch + sample) * sizes_.cells, sizes_.cells,
                    state(output, sample));
      }
    }
  }

  void advance(int64_t time) const {
    const int64_t cells = sizes_.cells;
    weights_[kRecurrentMatrix].multiply(context_, state(1, 0), sizes_.batch, recurrent_sums_);
    if (candidate_waits()) {
      for_each_sample(time, [&](const Moment& moment) { reset_output(moment); });
      weights_[kCandidateMatrix].multiply(context_, reset_outputs_, sizes_.batch, candidate_sums_);
    }
    for_each_sample(time, [&](const Moment& moment) {
      float* out =
          context_.out<float>() +
          ((time * layer_.directions() + direction_) * sizes_.batch + moment.sample) * cells;
      if (time >= length(moment.sample)) {
        std::fill_n(out, cells, 0.0F);
        return;
      }
      switch (layer_.cell) {
        case Recurrent::Cell::kLstm:
          advance_cells(moment);
          break;
        case Recurrent::Cell::kGru:
          advance_gru(moment);
          break;
        case Recurrent::Cell::kPlain:
          std::copy_n(compute_gate(moment, 0, activations_[0]), cells, moment.output);
      }
      std::copy_n(moment.output, cells, out);
    });
  }

  template <class Body>
  void for_each_sample(int64_t time, const Body& body) const {
    const int64_t columns = weights_[kRecurrentMatrix].columns();
    const auto cycles = static_cast<double>(sizes_.cells * (fast_ != nullptr ? 10 : 200));
    context_.parallel(sizes_.batch, cycles, [&](int64_t sample, int64_t end, int) {
      for (; sample < end; ++sample) {
        body(Moment{sample, input_sums_ + (time * sizes_.batch + sample) * sizes_.columns,
                    recurrent_sums_ + sample * columns, state(1, sample)});
      }
    });
  }

  // Turns a gate's recurrent sums into its values.
  float* compute_gate(const Moment& moment, int64_t gate, const Recurrent::GateActivation& how,
                      float* sums = nullptr) const {
    const int64_t first = gate * sizes_.cells;
    if (sums == nullptr) sums = moment.gates + first;
    for (int64_t cell = 0; cell < sizes_.cells; ++cell) {
      sums[cell] += moment.input_sums[first + cell] + biases_[first + cell];
    }
    if (const float limit = layer_.limit; limit > 0) {
      for (float& sum : std::span(sums, sizes_.cells)) sum = std::clamp(sum, -limit, limit);
    }
    activate(how, {sums, sums + sizes_.cells}, fast_);
    return sums;
  }

  void advance_cells(const Moment& moment) const {
    const int64_t cells = sizes_.cells;
    advance_lstm({.input_sums = moment.input_sums,
                  .recurrent_sums = moment.gates,
                  .biases = biases_,
                  .peepholes = context_.in(Recurrent::kPeepholes) != nullptr ? peepholes_ : nullptr,
                  .gates = {0, 2 * cells, 3 * cells, cells},
                  .count = cells,
                  .has_input_gate = true,
                  .limit = ir::Activation::kInfinity,
                  .cells = state(2, moment.sample),
                  .hidden = moment.output},
                 moment.gates, variant_, fast_);
  }

  void reset_output(const Moment& moment) const {
    const float* resets = compute_gate(moment, 1, activations_[0]);
    std::transform(resets, resets + sizes_.cells, moment.output,
                   reset_outputs_ + moment.sample * sizes_.cells, std::multiplies());
  }

  void advance_gru(const Moment& moment) const {
    float* candidates = moment.gates + 2 * sizes_.cells;
    if (candidate_waits()) {
      candidates = candidate_sums_ + moment.sample * sizes_.cells;
    } else {
      const float* resets = compute_gate(moment, 1, activations_[0]);
      for (int64_t cell = 0; cell < sizes_.cells; ++cell) {
        candidates[cell] = (candidates[cell] + recurrent_biases_[cell]) * resets[cell];
      }
    }
    compute_gate(moment, 2, activations_[1], candidates);
    const float* updates = compute_gate(moment, 0, activations_[0]);
    for (int64_t cell = 0; cell < sizes_.cells; ++cell) {
      moment.output[cell] =
          (1 - updates[cell]) * candidates[cell] + updates[cell] * moment.output[cell];
    }
  }

  const StepContext& context_;
  const Recurrent& layer_;
  const RecurrentSizes sizes_;
  const DirectionWeights& weights_;
  const int64_t direction_;
  const Microkernels* const fast_;
  const Recurrent::GateActivation* const activations_;
  float* const input_sums_;
  float* const recurrent_sums_;
  float* const candidate_sums_;
  float* const reset_outputs_;
  float* const biases_;
  float* const recurrent_biases_;
  float* const peepholes_;
  LstmVariant variant_;
};

class RecurrentKernel final : public Kernel {
 public:
  RecurrentKernel(const ir::Operands& operands, const Target& target)
      : layer_(operands.attributes<Recurrent>()), fast_(target.fast) {
    if (!can_pack(operands)) return;
    for (int64_t direction = 0; direction < layer_.directions(); ++direction) {
      DirectionWeights& weights = packed_.emplace_back(layouts(operands));
      for (int matrix = 0; matrix < kDirectionMatrices; ++matrix) {
        const ir::Constant part = operands.in[input_of(matrix)].data.slice(
            4 * start_of(weights, matrix, direction),
            4 * weights[matrix].columns() * weights[matrix].depth());
        weights[matrix] = weights[matrix].packed_from({&part, 1}, Element::kF32, *target.weights);
      }
    }
  }

  Step plan(const ir::Operands& operands) const override {
    const ir::Shape& sequence = operands.in[Recurrent::kSequence].shape;
    const int64_t cells = operands.out[1].shape[2];
    const RecurrentSizes sizes{sequence[0], sequence[1], cells, layer_.gates() * cells};
    const DirectionWeights fed = packed_.empty() ? layouts(operands) : DirectionWeights{};
    int64_t scratch_bytes = sizes.scratch_bytes();
    for (const PackedMatrix& matrix : fed) scratch_bytes += round_up(matrix.bytes(), kAlignment);
    const auto run = [this, sizes, fed](StepContext& context) {
      const auto* lengths = context.in<int32_t>(Recurrent::kLengths);
      for (int64_t sample = 0; sample < sizes.batch && lengths != nullptr; ++sample) {
        if (lengths[sample] >= 0 && lengths[sample] <= sizes.times) continue;
        fail(ErrorKind::kInvalidInput, "the length of sample ", sample, " is ", lengths[sample],
             ", not between 0 and ", sizes.times);
      }
      for (int64_t direction = 0; direction < layer_.directions(); ++direction) {
        const DirectionWeights weights =
            packed_.empty()
                ? pack_fed(context, fed, direction, context.scratch() + sizes.scratch_bytes())
                : packed_[direction];
        RecurrentPass(context, layer_, sizes, weights, direction, fast_).run();
      }
    };
    return named({.macs = operands.out[0].elements() * layer_.gates() * (sequence[2] + cells),
                  .scratch_bytes = scratch_bytes,
                  .run = run},
                 operands, fast_);
  }

  bool has_packed(size_t input) const override {
    return !packed_.empty() &&
           (input == Recurrent::kInputWeights || input == Recurrent::kRecurrentWeights);
  }

 private:
  // While any input is unranked, no rule has yet checked the shapes of the weights.
  bool can_pack(const ir::Operands& operands) const {
    const ir::Value& input = operands.in[Recurrent::kInputWeights];
    const ir::Value& recurrent = operands.in[Recurrent::kRecurrentWeights];
    if (!input.data || !recurrent.data || input.shape.rank() != 3) return false;
    const int64_t cells = input.shape[1] / layer_.gates();
    return input.shape.slice(0, 2) == ir::Shape{layer_.directions(), layer_.gates() * cells} &&
           recurrent.shape == ir::Shape{layer_.directions(), layer_.gates() * cells, cells};
  }

  static int input_of(int matrix) {
    return matrix == kInputMatrix ? Recurrent::kInputWeights : Recurrent::kRecurrentWeights;
  }
  // Returns the first element of a matrix within its input.
  static int64_t start_of(const DirectionWeights& weights, int matrix, int64_t direction) {
    const int64_t before = matrix == kCandidateMatrix ? weights[kRecurrentMatrix].columns() : 0;
    return (direction * weights[kInputMatrix].columns() + before) * weights[matrix].depth();
  }

  DirectionWeights layouts(const ir::Operands& operands) const {
    const ir::Shape& input = operands.in[Recurrent::kInputWeights].shape;
    const int64_t cells = input[1] / layer_.gates();
    const int64_t waiting = layer_.cell == Recurrent::Cell::kGru && !layer_.resets_sum ? cells : 0;
    const auto layout = [&](int64_t depth, int64_t columns) {
      return PackedMatrix(PackedMatrix::kernel_for_few_rows(fast_, Element::kF32, columns), depth,
                          columns);
    };
    return {layout(input[2], input[1]), layout(cells, input[1] - waiting), layout(cells, waiting)};
  }

  // Packs weights that arrive with the run into `scratch`.
  static DirectionWeights pack_fed(const StepContext& context, DirectionWeights weights,
                                   int64_t direction, std::byte* scratch) {
    for (int index = 0; index < kDirectionMatrices; ++index) {
      const PackedMatrix& matrix = weights[index] = weights[index].over(scratch);
      const WeightBlock whole{
          context.in<float>(input_of(index)) + start_of(weights, index, direction),
          Element::kF32,
          0,
          matrix.columns(),
          matrix.depth(),
          matrix.depth(),
          1};
      context.parallel(matrix.panels(),
                       static_cast<double>(matrix.depth() * matrix.kernel().columns),
                       [&](int64_t begin, int64_t end, int) { matrix.pack(whole, begin, end); });
      scratch += round_up(matrix.bytes(), kAlignment);
    }
    return weights;
  }

  Recurrent layer_;
  const Microkernels* fast_;
  // It has an entry for each direction, or none if the weights arrive with the run.
  std::vector<DirectionWeights> packed_;
};

std::unique_ptr<Kernel> make_recurrent(const ir::Operands& operands, const Target& target) {
  return std::make_unique<RecurrentKernel>(operands, target);
}

}  // namespace

KernelRows recurrent_kernels() { return {{&ir::kRecurrent, make_recurrent}}; }

}  // namespace npu::cpu
