#include "backends/cpu/ops/sequence/gate_weights.h"

#include <array>
#include <numeric>

#include "backends/cpu/microkernels/microkernels.h"
#include "base/arithmetic.h"

namespace npu::cpu {

int64_t gate_stride(int64_t cells, const Microkernels* fast) {
  return round_up(cells, fast != nullptr ? fast->lstm.lanes : 1);
}

int64_t stored_gate(const ir::Recurrent& layer, int64_t gate) {
  constexpr std::array<int64_t, 4> kLstmGates{0, 2, 3, 1};
  return layer.cell == ir::Recurrent::Cell::kLstm ? kLstmGates[gate] : gate;
}

GateWeights::GateWeights(const ir::Operands& operands, int input, int64_t direction, int64_t first,
                         int64_t end, const Target& target)
    : input_(input), fast_(target.fast) {
  const auto& layer = operands.attributes<ir::Recurrent>();
  for (int64_t gate = first; gate < end; ++gate) {
    matrices_.push_back(direction * layer.gates() + stored_gate(layer, gate));
  }
  if (!can_pack(operands)) return;
  const ir::Value& weights = operands.in[input];
  const ir::Shape shape{weights.shape[1] / layer.gates(), weights.shape[2]};
  std::vector<ir::Value> gates;
  gates.reserve(matrices_.size());
  for (const int64_t matrix : matrices_) {
    const std::byte* data = weights.data->data() + matrix * shape.elements() * sizeof(float);
    gates.push_back(ir::make_constant(ir::Type::kF32, shape, data));
  }
  packed_.emplace(gates, target);
}

bool GateWeights::can_pack(const ir::Operands& operands) {
  return operands.in[ir::Recurrent::kInputWeights].data &&
         operands.in[ir::Recurrent::kRecurrentWeights].data;
}

void GateWeights::multiply(const StepContext& context, const float* inputs, int64_t rows,
                           int64_t depth, int64_t cells, float* sums) const {
  if (packed_) return packed_->multiply(context, inputs, rows, sums);
  const int64_t stride = gate_stride(cells, fast_);
  const int64_t length = columns(cells);
  context.parallel(
      rows * length, static_cast<double>(4 * depth), [&](int64_t at, int64_t end, int) {
        for (; at < end; ++at) {
          sums[at] = 0;
          if (at % stride >= cells) continue;
          const float* row = inputs + at / length * depth;
          const int64_t weight_row = matrices_[at % length / stride] * cells + at % stride;
          sums[at] = std::inner_product(row, row + depth,
                                        context.in<float>(input_) + weight_row * depth, 0.0F);
        }
      });
}

}  // namespace npu::cpu
