#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/simd.h"
#include "backends/cpu/microkernels/simd/vector_math.h"

namespace npu::cpu::NPU_ISA {
namespace {

static_assert(kLanes <= kLstmSlack);

void advance(const LstmCells& step) {
  const F32 limit = splat<F32>(step.limit);
  for (int64_t first = 0; first < step.count; first += kLanes) {
    const int64_t count = min<int64_t>(step.count - first, kLanes);
    const auto gate = [&](int number, F32 cells) {
      const int64_t at = step.gates[number] + first;
      const F32 sum = load<F32>(step.input_sums + at) + load<F32>(step.biases + at) +
                      load<F32>(step.recurrent_sums + at);
      return step.peepholes == nullptr ? sum
                                       : multiply_add(load<F32>(step.peepholes + at), cells, sum);
    };
    const F32 before = load_first<F32>(step.cells + first, count);
    const F32 forget = logistic(gate(1, before));
    const F32 input = step.has_input_gate ? logistic(gate(0, before)) : 1 - forget;
    const F32 cells =
        clamp(multiply_add(input, tanh(gate(2, F32{})), forget * before), -limit, limit);
    store_first(step.cells + first, cells, count);
    store_first(step.hidden + first, logistic(gate(3, cells)) * tanh(cells), count);
  }
}

}  // namespace

const LstmMicrokernels lstm_family{advance};

}  // namespace npu::cpu::NPU_ISA
