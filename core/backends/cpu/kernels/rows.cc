#include "backends/cpu/kernels/lanes.h"
#include "backends/cpu/kernels/microkernels.h"
#include "backends/cpu/kernels/vector_math.h"

namespace npu::cpu::NPU_ISA {
namespace {

constexpr float kInfinity = __builtin_inff();
constexpr int32_t kCounting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
static_assert(kLanes <= 16);

template <int kCount>
NPU_INLINE Vector<int32_t, kCount> indices_from(int64_t start) {
  return load<Vector<int32_t, kCount>>(kCounting) + static_cast<int32_t>(start);
}

// The sum of read(start) over a row. The last vector's overlap with the one before is left out.
template <class T, int kCount, class Read>
NPU_INLINE T sum_row(int64_t length, const Read& read) {
  using V = Vector<T, kCount>;
  V even{};
  V odd{};
  int64_t start = 0;
  for (; start + int64_t{2} * kCount <= length; start += int64_t{2} * kCount) {
    even += read(start);
    odd += read(start + kCount);
  }
  if (start + kCount <= length) {
    even += read(start);
    start += kCount;
  }
  if (start < length) {
    const V last = read(length - kCount);
    odd += indices_from<kCount>(length - kCount) >= static_cast<int32_t>(start) ? last : V{};
  }
  return fold_lanes<T, kCount>(even + odd, kAdd);
}

void sum_f32(const float* input, int64_t rows, int64_t length, float scale, float* sums) {
  with_lanes_for<kLanes>(length, [=]<int kCount>() {
    for (int64_t row = 0; row < rows; ++row) {
      const float* in = input + row * length;
      sums[row] = scale * sum_row<float, kCount>(length, [in](int64_t start) {
                    return load<Vector<float, kCount>>(in + start);
                  });
    }
  });
}

void sum_8(const uint8_t* input, int64_t rows, int64_t length, uint8_t flip, int32_t* sums) {
  with_lanes_for<kLanes>(length, [=]<int kCount>() {
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* in = input + row * length;
      sums[row] = sum_row<int32_t, kCount>(length, [in, flip](int64_t start) {
        return load_byte_lanes<kCount>(in + start) ^ int32_t { flip };
      });
    }
  });
}

template <int kCount>
NPU_INLINE int32_t arg_max_row(const float* in, int64_t length, float sign) {
  using Floats = Vector<float, kCount>;
  using Indices = Vector<int32_t, kCount>;
  if (__builtin_isnan(in[0])) return 0;
  auto best = splat<Floats>(-kInfinity);
  Indices where{};
  cover<kCount>(length, [&](int64_t start) {
    const Floats next = load<Floats>(in + start) * sign;
    where = next > best ? indices_from<kCount>(start) : where;
    best = max(next, best);
  });
  const float largest = fold_lanes<float, kCount>(best, kLarger);
  return fold_lanes<int32_t, kCount>(best == largest ? where : splat<Indices>(INT32_MAX), kSmaller);
}

void arg_max_f32(const float* input, int64_t rows, int64_t length, float sign, int32_t* indices) {
  with_lanes_for<kLanes>(length, [=]<int kCount>() {
    for (int64_t row = 0; row < rows; ++row) {
      indices[row] = arg_max_row<kCount>(input + row * length, length, sign);
    }
  });
}

// A key is a byte above its inverted index, so one maximum finds both and breaks ties.
void arg_max_8(const uint8_t* input, int64_t rows, int64_t length, uint8_t flip, int32_t* indices) {
  constexpr int kIndexBits = __builtin_ctzll(kLongestByteRow);
  constexpr int32_t kIndexMask = kLongestByteRow - 1;
  const int32_t invert = int32_t{flip} << kIndexBits | kIndexMask;
  with_lanes_for<kLanes>(length, [=]<int kCount>() {
    for (int64_t row = 0; row < rows; ++row) {
      Vector<int32_t, kCount> best{};
      cover<kCount>(length, [&](int64_t start) {
        const auto bytes = load_byte_lanes<kCount>(input + row * length + start);
        best = max(best, (bytes << kIndexBits | indices_from<kCount>(start)) ^ invert);
      });
      indices[row] = ~fold_lanes<int32_t, kCount>(best, kLarger) & kIndexMask;
    }
  });
}

void softmax_f32(const float* in, int64_t length, float beta, float* out) {
  const int64_t rest = ((length - 1) & (kLanes - 1)) + 1;
  const int64_t whole = length - rest;
  const S32 in_row = indices_from<kLanes>(0) < static_cast<int32_t>(rest);

  const F32 last = load_first<F32>(in + whole, rest);
  F32 best = in_row ? last : splat<F32>(-kInfinity);
  for (int64_t at = 0; at < whole; at += kLanes) best = max(load<F32>(in + at), best);
  const float largest = fold_lanes<float, kLanes>(best, kLarger);

  const F32 last_power = in_row ? exp_nonpositive(in_row ? (last - largest) * beta : F32{}) : F32{};
  F32 sum = last_power;
  for (int64_t at = 0; at < whole; at += kLanes) {
    const F32 power = exp_nonpositive((load<F32>(in + at) - largest) * beta);
    store(out + at, power);
    sum += power;
  }

  const float scale = 1 / fold_lanes<float, kLanes>(sum, kAdd);
  for (int64_t at = 0; at < whole; at += kLanes) store(out + at, load<F32>(out + at) * scale);
  store_first(out + whole, last_power * scale, rest);
}

}  // namespace

const RowMicrokernels rows_family{
    .sum_f32 = sum_f32,
    .sum_8 = sum_8,
    .arg_max_f32 = arg_max_f32,
    .arg_max_8 = arg_max_8,
    .softmax_f32 = softmax_f32,
};

}  // namespace npu::cpu::NPU_ISA
