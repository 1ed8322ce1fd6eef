#pragma once

// The products of an ir::Recurrent layer. A row of sums holds one gate after another.

#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cpu/ops/sequence/stacked_weights.h"
#include "ir/ops/recurrent.h"

namespace npu::cpu {

// How far apart the gates start in a row of sums.
int64_t gate_stride(int64_t cells, const Microkernels* fast);

// Rows of sums hold an LSTM's gates in the order of LstmCells. This is where the weights have them.
int64_t stored_gate(const ir::Recurrent& layer, int64_t gate);

// The weights of gates [first, end) in one direction: packed if they are constants, and otherwise
// read where they lie.
class GateWeights {
 public:
  GateWeights(const ir::Operands& operands, int input, int64_t direction, int64_t first,
              int64_t end, const Target& target);

  static bool can_pack(const ir::Operands& operands);

  int64_t bytes() const { return packed_ ? packed_->bytes() : 0; }
  // The length of a row of sums.
  int64_t columns(int64_t cells) const {
    return packed_ ? packed_->columns() : std::ssize(matrices_) * gate_stride(cells, fast_);
  }

  void multiply(const StepContext& context, const float* inputs, int64_t rows, int64_t depth,
                int64_t cells, float* sums) const;

 private:
  int input_;
  const Microkernels* fast_;
  std::vector<int64_t> matrices_;
  std::optional<StackedWeights> packed_;
};

}  // namespace npu::cpu
