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

void column_arg_max_f32(const float* input, int64_t count, int64_t length, int64_t stride,
                        float sign, int32_t* indices) {
  with_lanes_for<kLanes>(count, [=]<int kCount>() {
    using Floats = Vector<float, kCount>;
    using Indices = Vector<int32_t, kCount>;
    cover<kCount>(count, [=](int64_t column) {
      Floats best = load<Floats>(input + column) * sign;
      Indices where{};
      for (int32_t index = 1; index < length; ++index) {
        const Floats next = load<Floats>(input + index * stride + column) * sign;
        where = next > best ? splat<Indices>(index) : where;
        best = max(next, best);
      }
      store(indices + column, where);
    });
  });
}

// A key is a byte above its inverted index, so one maximum finds both and breaks ties.
constexpr int32_t kIndexMask = kLongestByteRow - 1;

template <class V>
NPU_INLINE V key_of(V bytes, uint8_t flip, V indices) {
  constexpr int kIndexBits = __builtin_ctzll(kLongestByteRow);
  return (bytes << kIndexBits | indices) ^ (int32_t{flip} << kIndexBits | kIndexMask);
}

void arg_max_8(const uint8_t* input, int64_t rows, int64_t length, uint8_t flip, int32_t* indices) {
  with_lanes_for<kLanes>(length, [=]<int kCount>() {
    for (int64_t row = 0; row < rows; ++row) {
      Vector<int32_t, kCount> best{};
      cover<kCount>(length, [&](int64_t start) {
        const auto bytes = load_byte_lanes<kCount>(input + row * length + start);
        best = max(best, key_of(bytes, flip, indices_from<kCount>(start)));
      });
      indices[row] = ~fold_lanes<int32_t, kCount>(best, kLarger) & kIndexMask;
    }
  });
}

void column_arg_max_8(const uint8_t* input, int64_t count, int64_t length, int64_t stride,
                      uint8_t flip, int32_t* indices) {
  with_lanes_for<kLanes>(count, [=]<int kCount>() {
    using Keys = Vector<int32_t, kCount>;
    cover<kCount>(count, [=](int64_t column) {
      Keys best{};
      for (int32_t index = 0; index < length; ++index) {
        const Keys bytes = load_byte_lanes<kCount>(input + index * stride + column);
        best = max(best, key_of(bytes, flip, splat<Keys>(index)));
      }
      store(indices + column, ~best & kIndexMask);
    });
  });
}

template <int kCount>
NPU_INLINE void subtract_largest(const float* in, int64_t length, float beta, float* out) {
  using V = Vector<float, kCount>;
  auto best = splat<V>(-kInfinity);
  cover<kCount>(length, [&](int64_t at) { best = max(load<V>(in + at), best); });
  const float largest = fold_lanes<float, kCount>(best, kLarger);
  cover<kCount>(length, [=](int64_t at) { store(out + at, (load<V>(in + at) - largest) * beta); });
}

void exponentiate(float* values, int64_t count) {
  for (; count >= kLanes; count -= kLanes, values += kLanes) {
    store(values, exp_nonpositive(load<F32>(values)));
  }
  if (count > 0) store_first(values, exp_nonpositive(load_first<F32>(values, count)), count);
}

template <int kCount>
NPU_INLINE void divide_by_sum(float* row, int64_t length) {
  const auto read = [row](int64_t at) { return load<Vector<float, kCount>>(row + at); };
  const float scale = 1 / sum_row<float, kCount>(length, read);
  // Read first, since it overlaps what the loop writes.
  const auto last = read(length - kCount);
  for (int64_t at = 0; at < length - kCount; at += kCount) store(row + at, read(at) * scale);
  store(row + length - kCount, last * scale);
}

// Each stage takes a cacheful of rows. So one row's long chain of latencies overlaps the next
// one's, and the exponentials fill their vectors however short the rows are.
void softmax_f32(const float* input, int64_t rows, int64_t length, float beta, float* output) {
  constexpr int64_t kBlockElements = 2048;
  const int64_t block = max<int64_t>(kBlockElements / length, 1) * length;
  with_lanes_for<kLanes>(length, [=]<int kCount>() {
    for (int64_t first = 0; first < rows * length; first += block) {
      const int64_t end = min(first + block, rows * length);
      for (int64_t row = first; row < end; row += length) {
        subtract_largest<kCount>(input + row, length, beta, output + row);
      }
      exponentiate(output + first, end - first);
      for (int64_t row = first; row < end; row += length)
        divide_by_sum<kCount>(output + row, length);
    }
  });
}

template <int kCount>
NPU_INLINE void normalize_row(const float* in, int64_t length, const RowNormalization how,
                              float* out) {
  using V = Vector<float, kCount>;
  const auto count = static_cast<float>(length);
  const auto read = [in](int64_t at) { return load<V>(in + at); };
  const float mean = how.centres ? sum_row<float, kCount>(length, read) / count : 0;
  const float squares = sum_row<float, kCount>(length, [=](int64_t at) {
    const V difference = read(at) - mean;
    return difference * difference;
  });
  const float factor = 1 / __builtin_sqrtf(squares / count + how.epsilon);
  cover<kCount>(length, [=](int64_t at) {
    V result = (read(at) - mean) * factor;
    if (how.scale != nullptr) result *= load<V>(how.scale + at);
    if (how.bias != nullptr) result += load<V>(how.bias + at);
    store(out + at, result);
  });
}

[[gnu::flatten]] void normalize_f32(const float* input, int64_t rows, int64_t length,
                                    const RowNormalization& how, float* output) {
  with_lanes_for<kLanes>(length, [=]<int kCount>() {
    for (int64_t start = 0; start < rows * length; start += length) {
      normalize_row<kCount>(input + start, length, how, output + start);
    }
  });
}

// Takes the moments of a few rows in registers, and merges them with those of the `before` rows
// that came first. So memory is read once and in order, and a large mean does not swamp the
// squares.
template <int kRows>
NPU_INLINE void merge_moments(const float* input, int64_t before, int64_t length, float* moments) {
  const float share = kRows / static_cast<float>(before + kRows);
  const float weight = share * static_cast<float>(before);
  const auto merge = [=](int64_t column, int64_t count) {
    const auto read = [=](const float* row) {
      return count == kLanes ? load<F32>(row + column) : load_first<F32>(row + column, count);
    };
    F32 cells[kRows];
    F32 mean{};
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) mean += cells[row] = read(input + row * length);
    mean *= 1.0F / kRows;
    F32 squares{};
    NPU_UNROLL
    for (const F32& cell : cells) squares = multiply_add(cell - mean, cell - mean, squares);
    if (before > 0) {
      const F32 earlier = read(moments);
      const F32 shift = mean - earlier;
      mean = earlier + shift * share;
      squares = squares + shift * shift * weight + read(moments + length);
    }
    store_first(moments + column, mean, count);
    store_first(moments + length + column, squares, count);
  };
  int64_t column = 0;
  for (; column + kLanes <= length; column += kLanes) merge(column, kLanes);
  if (column < length) merge(column, length - column);
}

[[gnu::flatten]] void column_moments_f32(const float* input, int64_t rows, int64_t length,
                                         float* moments) {
  constexpr int kRows = 8;
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) {
    merge_moments<kRows>(input + row * length, row, length, moments);
  }
  for (; row < rows; ++row) merge_moments<1>(input + row * length, row, length, moments);
}

[[gnu::flatten]] void scale_columns_f32(const float* input, int64_t rows, int64_t length,
                                        const float* terms, float* output) {
  with_lanes_for<kLanes>(length, [=]<int kCount>() {
    using V = Vector<float, kCount>;
    for (int64_t start = 0; start < rows * length; start += length) {
      cover<kCount>(length, [=](int64_t at) {
        store(output + start + at,
              multiply_add(load<V>(input + start + at) - load<V>(terms + at),
                           load<V>(terms + length + at), load<V>(terms + 2 * length + at)));
      });
    }
  });
}

}  // namespace

const RowMicrokernels rows_family{
    .sum_f32 = sum_f32,
    .sum_8 = sum_8,
    .arg_max_f32 = arg_max_f32,
    .arg_max_8 = arg_max_8,
    .column_arg_max_f32 = column_arg_max_f32,
    .column_arg_max_8 = column_arg_max_8,
    .softmax_f32 = softmax_f32,
    .normalize_f32 = normalize_f32,
    .column_moments_f32 = column_moments_f32,
    .scale_columns_f32 = scale_columns_f32,
};

}  // namespace npu::cpu::NPU_ISA
