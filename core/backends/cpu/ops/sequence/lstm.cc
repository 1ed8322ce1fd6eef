#include "backends/cpu/ops/sequence/lstm.h"

#include <algorithm>
#include <array>

#include "backends/cpu/microkernels/microkernels.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

using ir::Lstm;

std::unique_ptr<Kernel> make_lstm(const ir::Operands& operands, const Target& target) {
  for (size_t input = Lstm::kInputWeights; input < Lstm::kInputs; ++input) {
    const bool is_state = input == Lstm::kFirstOutput || input == Lstm::kFirstCells;
    require_support(is_state || !operands.in[input].is_present() || operands.in[input].data,
                    "input ", input, " is not a constant");
  }
  return operands.in[Lstm::kSequence].type == ir::Type::kF32 ? make_float_lstm(operands, target)
                                                             : make_integer_lstm(operands, target);
}

}  // namespace

LstmKernel::LstmKernel(const ir::Operands& operands, const Target& target)
    : lstm_(operands.attributes<Lstm>()),
      fast_(target.fast),
      has_input_gate_(operands.in[Lstm::kInputWeights].is_present()),
      input_weights_(std::span(operands.in).subspan(Lstm::kInputWeights, Lstm::kGates), target),
      recurrent_weights_(std::span(operands.in).subspan(Lstm::kRecurrentWeights, Lstm::kGates),
                         target),
      projection_(std::span(operands.in).subspan(Lstm::kProjection, 1), target) {}

Step LstmKernel::plan(const ir::Operands& operands) const {
  const ir::Shape& sequence = operands.in[Lstm::kSequence].shape;
  const int64_t batch = sequence[lstm_.time_major ? 1 : 0];
  const int64_t times = sequence[lstm_.time_major ? 0 : 1];
  const int64_t rows = batch * times;
  const int64_t cells = recurrent_weights_.count();
  const int64_t outputs = recurrent_weights_.depth();
  const int64_t columns = input_weights_.columns();

  // In the order of Pass.
  const int64_t converted = std::max(sequence.elements(), batch * std::max(cells, outputs));
  const std::array sizes{rows * columns,
                         batch * columns,
                         batch * projection_.columns(),
                         batch * cells,
                         input_weights_.is_quantized() ? converted : 0,
                         std::max(rows, batch)};
  std::array<int64_t, sizes.size() + 1> starts{};
  for (size_t part = 0; part < sizes.size(); ++part) {
    starts[part + 1] = starts[part] + round_up(sizes[part] * int64_t{sizeof(float)}, kAlignment);
  }

  const int64_t row_bytes = outputs * ir::byte_width(operands.out[0].type);
  const int64_t cell_bytes = operands.out[2].byte_size();
  const int64_t time_stride = lstm_.time_major ? batch : 1;
  const int64_t sample_stride = lstm_.time_major ? 1 : times;
  const int64_t weights =
      Lstm::kGates * cells * (sequence[2] + outputs) + projection_.count() * cells;
  return {
      .kernel =
          cat("lstm_", operands.out[0].type, "_", fast_ != nullptr ? fast_->isa : "reference"),
      .macs = rows * weights,
      .scratch_bytes = starts.back(),
      .run =
          [=, this](StepContext& context) {
            const auto part = [&](size_t number) {
              return reinterpret_cast<float*>(context.scratch() + starts[number]);
            };
            const Pass pass{context, batch,   times,   part(0), part(1),
                            part(2), part(3), part(4), part(5)};
            copy_bytes(context.out(1), context.in(Lstm::kFirstOutput), batch * row_bytes);
            copy_bytes(context.out(2), context.in(Lstm::kFirstCells), cell_bytes);
            multiply_sequence(pass);
            for (int64_t time = 0; time < times; ++time) {
              context.check_stop();
              advance(pass, time * time_stride * columns, sample_stride * columns);
              for (int64_t sample = 0; sample < batch; ++sample) {
                copy_bytes(
                    context.out(0) + (time * time_stride + sample * sample_stride) * row_bytes,
                    context.out(1) + sample * row_bytes, row_bytes);
              }
            }
          },
  };
}

bool LstmKernel::has_packed(size_t input) const {
  return (input >= Lstm::kInputWeights && input < Lstm::kPeepholes) || input == Lstm::kProjection;
}

int64_t LstmKernel::packed_bytes() const {
  return input_weights_.bytes() + recurrent_weights_.bytes() + projection_.bytes();
}

KernelRows lstm_kernels() { return {{&ir::kLstm, make_lstm}}; }

}  // namespace npu::cpu
