#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/simd.h"
#include "backends/cpu/microkernels/simd/vector_math.h"

namespace npu::cpu::NPU_ISA {
namespace {

constexpr int kVectors = 4;
constexpr int kMostRows = kVectorBytes == 64 ? 4 : 2;

template <bool kBytes>
NPU_INLINE F32 weights_at(const void* panel, int64_t index, int vector) {
  if constexpr (kBytes) {
    const U32 packed = load<U32>(static_cast<const uint32_t*>(panel) + index * kLanes);
    return convert<F32>(bit_cast<S32>(packed << (24 - 8 * vector)) >> 24);
  } else {
    return load<F32>(static_cast<const float*>(panel) + (index * kVectors + vector) * kLanes);
  }
}

template <bool kBytes, int kRows>
NPU_INLINE void multiply_rows(const PanelProduct& product, int64_t first_row) {
  // A float holds a sum of this many products of bytes exactly.
  constexpr int64_t kExactDepth = 512;
  const int64_t depth = product.depth;
  const float* inputs = product.inputs + first_row * depth;
  auto* results = static_cast<uint32_t*>(product.sums) + first_row * product.sums_stride;
  for (int64_t begin = 0, end = 0; begin < depth; begin = end) {
    end = kBytes ? min(begin + kExactDepth, depth) : depth;
    F32 sums[kRows * kVectors] = {};
    for (int64_t index = begin; index < end; ++index) {
      NPU_UNROLL for (int sum = 0; sum < kRows * kVectors; ++sum) {
        sums[sum] = multiply_add(splat<F32>(inputs[sum % kRows * depth + index]),
                                 weights_at<kBytes>(product.panel, index, sum / kRows), sums[sum]);
      }
    }
    NPU_UNROLL for (int sum = 0; sum < kRows * kVectors; ++sum) {
      uint32_t* place = results + sum % kRows * product.sums_stride + sum / kRows * int64_t{kLanes};
      if constexpr (kBytes) {
        store(place,
              bit_cast<U32>(convert<S32>(sums[sum])) + (begin > 0 ? load<U32>(place) : U32{}));
      } else {
        store(place, sums[sum]);
      }
    }
  }
}

template <bool kBytes>
void multiply(const PanelProduct& product) {
  int64_t row = 0;
  for (; row + kMostRows <= product.rows; row += kMostRows) {
    multiply_rows<kBytes, kMostRows>(product, row);
  }
  for (; row < product.rows; ++row) multiply_rows<kBytes, 1>(product, row);
}

void advance(const LstmCells& step) {
  const F32 limit = splat<F32>(step.limit);
  for (int64_t first = 0; first < step.count; first += kLanes) {
    const int64_t count = min<int64_t>(step.count - first, kLanes);
    const auto gate = [&](int number, F32 cells) {
      const int64_t at = number * step.stride + first;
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

const LstmMicrokernels lstm_family{
    .lanes = kLanes,
    .multiply_f32 = multiply<false>,
    .multiply_s8 = multiply<true>,
    .advance = advance,
};

}  // namespace npu::cpu::NPU_ISA
