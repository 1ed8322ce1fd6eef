#include <utility>

#include "backends/cpu/microkernels/byte_softmax.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/lanes.h"
#include "backends/cpu/microkernels/simd/vector_math.h"

namespace npu::cpu::NPU_ISA {
namespace {

constexpr float kInfinity = __builtin_inff();
constexpr int32_t kCounting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
static_assert(kLanes <= 16);

template <int kCount>
NPU_INLINE Vector<int32_t, kCount> indices_from(int64_t start) {
  return load<Vector<int32_t, kCount>>(kCounting) + static_cast<int32_t>(start);
}

// Rows are summed in groups of up to this many elements, whatever the width of a vector.
constexpr int kWidestGroup = 16;

// The lanes of the vectors that make up a group.
template <int kGroup>
constexpr int kLanesOf = kGroup < kLanes ? kGroup : kLanes;

constexpr auto kAsItIs = [](auto vector) { return vector; };

// The sum of widen(read(start)) over a row, where `read` gives kLanesOf<kGroup> elements. The last
// group's overlap with the one before is left out.
template <int kGroup, class Read, class Widen = decltype(kAsItIs)>
NPU_INLINE auto sum_row(int64_t length, const Read& read, const Widen& widen = kAsItIs) {
  constexpr int kCount = kLanesOf<kGroup>;
  constexpr int kParts = kGroup / kCount;
  using Terms = decltype(read(0));
  using Sums = decltype(widen(Terms{}));
  Sums even[kParts]{};
  Sums odd[kParts]{};
  const auto add = [&](Sums(&sums)[kParts], int64_t first, const auto& term) NPU_INLINE_LAMBDA {
    NPU_UNROLL
    for (int64_t part = 0; part < kParts; ++part) {
      sums[part] = sums[part] + widen(term(first + part * kCount));
    }
  };
  int64_t start = 0;
  for (; start + int64_t{2} * kGroup <= length; start += int64_t{2} * kGroup) {
    add(even, start, read);
    add(odd, start + kGroup, read);
  }
  if (start + kGroup <= length) {
    add(even, start, read);
    start += kGroup;
  }
  if (start < length) {
    add(odd, length - kGroup, [&](int64_t at) NPU_INLINE_LAMBDA {
      return indices_from<kCount>(at) >= static_cast<int32_t>(start) ? read(at) : Terms{};
    });
  }
  NPU_UNROLL
  for (int part = 0; part < kParts; ++part) even[part] = even[part] + odd[part];
  static_assert(kParts <= 4);
  if constexpr (kParts == 4) return sum_lanes((even[0] + even[2]) + (even[1] + even[3]));
  if constexpr (kParts == 2) return sum_lanes(even[0] + even[1]);
  if constexpr (kParts == 1) return sum_lanes(even[0]);
}

template <int kGroup>
NPU_INLINE double sum_in_doubles(const float* row, int64_t length) {
  using V = Vector<float, kLanesOf<kGroup>>;
  return sum_row<kGroup>(
      length, [row](int64_t at) { return load<V>(row + at); },
      [](V floats) { return to_doubles(floats); });
}

[[gnu::flatten]] void sum_f32(const float* input, int64_t rows, int64_t length, double scale,
                              float* sums) {
  with_lanes_for<kWidestGroup>(length, [=]<int kGroup>() {
    for (int64_t row = 0; row < rows; ++row) {
      sums[row] = static_cast<float>(scale * sum_in_doubles<kGroup>(input + row * length, length));
    }
  });
}

// Gives the sums of the lanes of kLanes vectors, each added half against half as sum_lanes does.
template <int kCount = kLanes>
NPU_INLINE F32 sum_lanes_of_each(const F32* vectors) {
  if constexpr (kCount == 1) {
    return *vectors;
  } else {
    // Each operand has kCount / 2 partial sums, one after the other.
    const F32 a = sum_lanes_of_each<kCount / 2>(vectors);
    const F32 b = sum_lanes_of_each<kCount / 2>(vectors + kCount / 2);
    return [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) NPU_INLINE_LAMBDA {
      constexpr int kHalf = kLanes / kCount;
      return __builtin_shufflevector(a, b, (kIndex / kHalf * 2 * kHalf + kIndex % kHalf)...) +
             __builtin_shufflevector(a, b,
                                     (kIndex / kHalf * 2 * kHalf + kIndex % kHalf + kHalf)...);
    }
    (std::make_integer_sequence<int, kLanes>());
  }
}

// Returns a row's products as kLanes partial sums. Its length is a multiple of kWidestGroup.
NPU_INLINE F32 dot_in_groups(const float* row, int64_t length, const float* vector) {
  constexpr int kParts = kWidestGroup / kLanes;
  F32 sums[kParts]{};
  _Pragma("GCC unroll 4") for (int64_t at = 0; at != length;) {
    __builtin_prefetch(row + at + 1024);
    NPU_UNROLL
    for (int part = 0; part < kParts; ++part, at += kLanes)
      sums[part] = multiply_add(load<F32>(row + at), load<F32>(vector + at), sums[part]);
  }
  NPU_UNROLL
  for (int half = kParts / 2; half > 0; half /= 2) {
    NPU_UNROLL
    for (int part = 0; part < half; ++part) sums[part] += sums[part + half];
  }
  return sums[0];
}

// Short rows, as a head's keys are, would spend most of their time on adding up their lanes.
template <int64_t kLength>
void dot_short_rows(const float* input, int64_t rows, int64_t length, int64_t stride,
                    const float* vector, float* products) {
  if (kLength != 0) length = kLength;
  int64_t row = 0;
  for (; row + kLanes <= rows; row += kLanes) {
    F32 sums[kLanes];
    NPU_UNROLL
    for (int at = 0; at < kLanes; ++at)
      sums[at] = dot_in_groups(input + (row + at) * stride, length, vector);
    store(products + row, sum_lanes_of_each(sums));
  }
  for (; row < rows; ++row)
    products[row] = sum_lanes(dot_in_groups(input + row * stride, length, vector));
}

[[gnu::flatten]] void dot_f32(const float* input, int64_t rows, int64_t length, int64_t stride,
                              const float* vector, float* products) {
  if (length == 64) return dot_short_rows<64>(input, rows, length, stride, vector, products);
  if (length <= 256 && length % kWidestGroup == 0) {
    return dot_short_rows<0>(input, rows, length, stride, vector, products);
  }
  with_lanes_for<kWidestGroup>(length, [=]<int kGroup>() {
    using V = Vector<float, kLanesOf<kGroup>>;
    for (int64_t row = 0; row < rows; ++row) {
      const float* in = input + row * stride;
      products[row] = sum_row<kGroup>(
          length, [=](int64_t at) { return load<V>(in + at) * load<V>(vector + at); });
    }
  });
}

void weigh_rows_f32(const float* input, int64_t rows, int64_t length, int64_t stride,
                    const float* weights, float* sums) {
  // Several vectors go side by side, to hide the latency of a multiply-add.
  constexpr int kVectors = 4;
  int64_t column = 0;
  for (; column + int64_t{kVectors} * kLanes <= length; column += int64_t{kVectors} * kLanes) {
    F32 totals[kVectors]{};
    for (int64_t row = 0; row < rows; ++row) {
      NPU_UNROLL
      for (int64_t at = 0; at < kVectors; ++at) {
        if (at * kLanes % 16 == 0)
          __builtin_prefetch(input + (row + 16) * stride + column + at * kLanes);
        totals[at] = multiply_add(load<F32>(input + row * stride + column + at * kLanes),
                                  splat<F32>(weights[row]), totals[at]);
      }
    }
    NPU_UNROLL
    for (int64_t at = 0; at < kVectors; ++at) store(sums + column + at * kLanes, totals[at]);
  }
  for (; column < length; column += kLanes) {
    const int64_t count = min<int64_t>(length - column, kLanes);
    F32 total{};
    for (int64_t row = 0; row < rows; ++row) {
      total = multiply_add(load_first<F32>(input + row * stride + column, count),
                           splat<F32>(weights[row]), total);
    }
    store_first(sums + column, total, count);
  }
}

void sum_8(const uint8_t* input, int64_t rows, int64_t length, uint8_t flip, int32_t* sums) {
  with_lanes_for<kLanes>(length, [=]<int kCount>() {
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* in = input + row * length;
      sums[row] = sum_row<kCount>(length, [in, flip](int64_t start) {
        return load_byte_lanes<kCount>(in + start) ^ int32_t { flip };
      });
    }
  });
}

void extreme_f32(const float* input, int64_t rows, int64_t length, float sign, float* extremes) {
  // The shortest rows go side by side, a lane for each.
  for (; length < 4 && rows >= kLanes;
       rows -= kLanes, input += kLanes * length, extremes += kLanes) {
    auto best = splat<F32>(-kInfinity);
    for (int64_t at = 0; at < length; ++at) {
      F32 cells{};
      NPU_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) cells[lane] = input[lane * length + at];
      best = maximum(cells * sign, best);
    }
    store(extremes, best * sign);
  }
  with_lanes_for<kLanes>(length, [=]<int kCount>() {
    using V = Vector<float, kCount>;
    for (int64_t row = 0; row < rows; ++row) {
      const float* in = input + row * length;
      auto best = splat<V>(-kInfinity);
      auto other = best;
      // Two chains hide the latency of one.
      cover<kCount>(length, [&](int64_t at) {
        const V next = maximum(load<V>(in + at) * sign, other);
        other = best;
        best = next;
      });
      best = maximum(best, other);
      extremes[row] =
          sign * fold_lanes<float, kCount>(best, [](auto a, auto b) { return maximum(a, b); });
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

template <F32 (*kExp)(F32)>
void exponentiate(float* values, int64_t count) {
  for (; count >= kLanes; count -= kLanes, values += kLanes) store(values, kExp(load<F32>(values)));
  if (count > 0) store_first(values, kExp(load_first<F32>(values, count)), count);
}

template <int kGroup>
NPU_INLINE float sum_floats(const float* row, int64_t length) {
  return sum_row<kGroup>(
      length, [row](int64_t at) { return load<Vector<float, kLanesOf<kGroup>>>(row + at); });
}

template <int kCount, class Function>
NPU_INLINE void update_row(float* row, int64_t length, const Function& function) {
  const auto updated = [&](int64_t at) { return function(load<Vector<float, kCount>>(row + at)); };
  // Read first, since it overlaps what the loop writes.
  const auto last = updated(length - kCount);
  for (int64_t at = 0; at < length - kCount; at += kCount) store(row + at, updated(at));
  store(row + length - kCount, last);
}

constexpr float kNearlyOne = 1.03F;

// The logarithm of the sum of a row that holds one 1, which would swallow the small terms.
template <int kGroup>
NPU_INLINE float log_of_nearly_one(const float* row, int64_t length) {
  using Terms = Vector<float, kLanesOf<kGroup>>;
  const float rest = sum_row<kGroup>(length, [row](int64_t at) {
    const auto terms = load<Terms>(row + at);
    return terms < 1 ? terms : Terms{};
  });
  return rest * (1 - rest * (0.5F - rest * (1.0F / 3 - rest * 0.25F)));
}

// Each stage takes a cacheful of rows. So one row's long chain of latencies overlaps the next
// one's, and the exponentials fill their vectors however short the rows are.
void softmax_f32(const float* input, int64_t rows, int64_t length, float beta, SoftmaxForm form,
                 float* output) {
  constexpr int64_t kBlockElements = 2048;
  const int64_t block = max<int64_t>(kBlockElements / length, 1) * length;
  with_lanes_for<kWidestGroup>(length, [=]<int kGroup>() {
    constexpr int kCount = kLanesOf<kGroup>;
    for (int64_t first = 0; first < rows * length; first += block) {
      const int64_t end = min(first + block, rows * length);
      for (int64_t row = first; row < end; row += length) {
        subtract_largest<kCount>(input + row, length, beta, output + row);
      }
      (form == SoftmaxForm::kProbabilities
           ? exponentiate<exp_nonpositive>
           : exponentiate<exp_flushed>)(output + first, end - first);
      for (int64_t row = first; row < end; row += length) {
        const float sum = sum_floats<kGroup>(output + row, length);
        if (form != SoftmaxForm::kLogarithms) {
          update_row<kCount>(output + row, length, [scale = 1 / sum](auto x) { return x * scale; });
          continue;
        }
        const float log_sum = sum < kNearlyOne ? log_of_nearly_one<kGroup>(output + row, length)
                                               : log(splat<F32>(sum))[0];
        subtract_largest<kCount>(input + row, length, beta, output + row);
        update_row<kCount>(output + row, length, [=](auto x) { return x - log_sum; });
      }
    }
  });
}

template <int kGroup>
NPU_INLINE void normalize_row(const float* in, int64_t length, const RowNormalization how,
                              float* out) {
  using V = Vector<float, kLanesOf<kGroup>>;
  const auto read = [in](int64_t at) { return load<V>(in + at); };
  const double sum = how.centres ? sum_in_doubles<kGroup>(in, length) : 0;
  const auto mean = static_cast<float>(sum * (1 / static_cast<double>(length)));
  const float squares = sum_row<kGroup>(length, [=](int64_t at) {
    const V difference = read(at) - mean;
    return difference * difference;
  });
  const float factor = 1 / __builtin_sqrtf(squares / static_cast<float>(length) + how.epsilon);
  cover<kLanesOf<kGroup>>(length, [=](int64_t at) {
    V result = (read(at) - mean) * factor;
    if (how.scale != nullptr) result *= load<V>(how.scale + at);
    if (how.bias != nullptr) result += load<V>(how.bias + at);
    store(out + at, result);
  });
}

[[gnu::flatten]] void normalize_f32(const float* input, int64_t rows, int64_t length,
                                    const RowNormalization& how, float* output) {
  with_lanes_for<kWidestGroup>(length, [=]<int kGroup>() {
    for (int64_t start = 0; start < rows * length; start += length) {
      normalize_row<kGroup>(input + start, length, how, output + start);
    }
  });
}

// Adding in pairs is exact for equal values.
template <int kCount>
NPU_INLINE F32 sum_in_pairs(const F32* values) {
  if constexpr (kCount == 1) {
    return *values;
  } else {
    return sum_in_pairs<kCount / 2>(values) + sum_in_pairs<kCount / 2>(values + kCount / 2);
  }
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
    NPU_UNROLL
    for (int row = 0; row < kRows; ++row) cells[row] = read(input + row * length);
    F32 mean = sum_in_pairs<kRows>(cells) * (1.0F / kRows);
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
    .extreme_f32 = extreme_f32,
    .sum_8 = sum_8,
    .arg_max_f32 = arg_max_f32,
    .arg_max_8 = arg_max_8,
    .column_arg_max_f32 = column_arg_max_f32,
    .column_arg_max_8 = column_arg_max_8,
    .softmax_f32 = softmax_f32,
    .softmax_8 = softmax_8,
    .dot_f32 = dot_f32,
    .weigh_rows_f32 = weigh_rows_f32,
    .normalize_f32 = normalize_f32,
    .column_moments_f32 = column_moments_f32,
    .scale_columns_f32 = scale_columns_f32,
};

}  // namespace npu::cpu::NPU_ISA
