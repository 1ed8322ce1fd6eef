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

LstmKernel::Weights::Weights(std::span<const ir::Value> matrices, const Target& target) {
  const ir::Value& last = matrices.back();
  if (!last.is_present()) return;
  const Element element = last.type == ir::Type::kF32 ? Element::kF32 : Element::kS8;
  std::vector<ir::Constant> parts;
  for (const ir::Value& matrix : matrices) {
    parts.push_back(matrix.data);
    if (element == Element::kS8) scales.push_back(matrix.scale());
  }
  const int64_t columns = last.shape[0] * std::ssize(matrices);
  packed = PackedMatrix(PackedMatrix::kernel_for_few_rows(target.fast, element, columns),
                        last.shape[1], columns)
               .packed_from(parts, element, *target.weights);
}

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
  const int64_t cells = cell_count();
  const int64_t outputs = recurrent_weights_.packed.depth();
  const int64_t columns = input_weights_.packed.columns();

  // The parts of scratch memory are in the order of Pass, and their sizes count 32-bit elements.
  // The microkernel reads past a row of sums into the next part, which nothing writes meanwhile.
  static_assert(kLstmSlack * sizeof(float) <= kAlignment);
  const int64_t converted = std::max(sequence.elements(), batch * std::max(cells, outputs));
  const std::array sizes{rows * columns,
                         batch * columns,
                         batch * projection_.packed.columns(),
                         batch * cells,
                         input_weights_.scales.empty() ? 0 : ceil_div(converted + kInputSlack, 2),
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
      Lstm::kGates * cells * (sequence[2] + outputs) + projection_.packed.columns() * cells;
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
            const Pass pass{context, batch,   times,   part(0),
                            part(1), part(2), part(3), reinterpret_cast<int16_t*>(part(4)),
                            part(5)};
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

KernelRows lstm_kernels() { return {{&ir::kLstm, make_lstm}}; }

}  // namespace npu::cpu
