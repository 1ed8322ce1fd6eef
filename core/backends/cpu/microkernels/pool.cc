#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/lanes.h"

namespace npu::cpu::NPU_ISA {
namespace {

// Each way to pool is a struct: how to read a vector of channels, combine two, and write the
// result.

template <int kCount>
struct FloatMax {
  using In = float;
  using Out = float;
  using Floats = Vector<float, kCount>;
  // x86's maximum drops a NaN. Keeping NaNs apart leaves each chain one instruction long.
  struct V {
    Floats largest;
    Floats nans;
  };
  PoolBounds bounds;

  V start() const { return {splat<Floats>(-__builtin_inff()), Floats{}}; }
  V read(const In* cell) const { return {load<Floats>(cell), load<Floats>(cell)}; }
  V combine(V total, V next) const {
    if constexpr (kIsNeon) return {maximum(next.largest, total.largest), total.nans};
    return {max(next.largest, total.largest), is_nan(next.nans) ? next.nans : total.nans};
  }
  void write(Out* to, V total) const {
    const Floats largest = is_nan(total.nans) ? total.nans : total.largest;
    store(to, clamp(largest, splat<Floats>(bounds.min), splat<Floats>(bounds.max)));
  }
};

template <int kCount>
struct FloatMin : FloatMax<kCount> {
  using V = typename FloatMax<kCount>::V;
  using Floats = Vector<float, kCount>;

  V read(const float* cell) const { return {-load<Floats>(cell), load<Floats>(cell)}; }
  void write(float* to, V total) const {
    FloatMax<kCount>::write(to, {-total.largest, total.nans});
  }
};

template <int kCount>
struct FloatSum {
  using In = float;
  using Out = float;
  using Floats = Vector<float, kCount>;
  using V = decltype(to_doubles(Floats{}));
  static constexpr bool kDependsOnOrder = true;
  PoolBounds bounds;

  V start() const { return V{}; }
  V read(const In* cell) const { return to_doubles(load<Floats>(cell)); }
  V combine(V total, V next) const { return total + next; }
  void write(Out* to, V total) const {
    store(to, clamp(scale_to_floats(total, bounds.scale), splat<Floats>(bounds.min),
                    splat<Floats>(bounds.max)));
  }
};

template <int kCount>
struct ByteMax {
  using In = uint8_t;
  using Out = uint8_t;
  using V = Vector<uint8_t, kCount>;
  PoolBounds bounds;

  V start() const { return splat<V>(bounds.min_byte); }
  V read(const In* cell) const { return load<V>(cell) ^ bounds.flip; }
  V combine(V total, V next) const { return max(next, total); }
  void write(Out* to, V total) const {
    store(to, min(total, splat<V>(bounds.max_byte)) ^ bounds.flip);
  }
};

template <int kCount>
struct ByteSum {
  using In = uint8_t;
  using Out = int32_t;
  using V = Vector<int32_t, kCount>;
  PoolBounds bounds;

  V start() const { return V{}; }
  V read(const In* cell) const {
    return load_byte_lanes<kCount>(cell) ^ int32_t { bounds.flip };
  }
  V combine(V total, V next) const { return total + next; }
  void write(Out* to, V total) const { store(to, total); }
};

template <int kCount>
struct ByteAverage : ByteSum<kCount> {
  using Out = uint8_t;
  using V = Vector<int32_t, kCount>;
  int32_t cells;

  // Ties go away from the stored zero: down where a signed sum is negative, and otherwise up.
  // The added half keeps the quotient further from a whole number than its rounding error.
  void write(Out* to, V total) const {
    const PoolBounds& limits = this->bounds;
    const V bias = total < limits.flip * cells ? splat<V>((cells - 1) / 2) : splat<V>(cells / 2);
    const auto scale = static_cast<float>(limits.scale);
    const V mean = convert<V>((convert<Vector<float, kCount>>(total + bias) + 0.5F) * scale);
    const V held =
        clamp(mean, splat<V>(int32_t{limits.min_byte}), splat<V>(int32_t{limits.max_byte}));
    store_byte_lanes<kCount>(to, held ^ int32_t{limits.flip});
  }
};

// Independent totals, to hide the latency of combining.
constexpr int kChains = 4;

template <int kCount, class Pool>
NPU_INLINE void pool_several_vectors(const Windows& windows, const Pool& pool,
                                     const typename Pool::In* in, typename Pool::Out* out) {
  typename Pool::V totals[kChains];
  NPU_UNROLL
  for (auto& total : totals) total = pool.start();
  for (int64_t row = 0; row < windows.rows; ++row) {
    for (int64_t column = 0; column < windows.columns; ++column) {
      const auto* cell = in + row * windows.row_stride + column * windows.cell_stride;
      NPU_UNROLL
      for (int64_t chain = 0; chain < kChains; ++chain) {
        totals[chain] = pool.combine(totals[chain], pool.read(cell + chain * kCount));
      }
    }
  }
  NPU_UNROLL
  for (int64_t chain = 0; chain < kChains; ++chain) pool.write(out + chain * kCount, totals[chain]);
}

template <class Pool>
NPU_INLINE void pool_one_vector(const Windows& windows, const Pool& pool,
                                const typename Pool::In* in, typename Pool::Out* out) {
  // Which channels are left for this function depends on the width of a vector.
  constexpr bool kAlternates = !requires { Pool::kDependsOnOrder; };
  auto even = pool.start();
  auto odd = pool.start();
  for (int64_t row = 0; row < windows.rows; ++row) {
    const auto* cells = in + row * windows.row_stride;
    int64_t column = 0;
    for (; kAlternates && column + 1 < windows.columns; column += 2) {
      even = pool.combine(even, pool.read(cells + column * windows.cell_stride));
      odd = pool.combine(odd, pool.read(cells + (column + 1) * windows.cell_stride));
    }
    for (; column < windows.columns; ++column) {
      even = pool.combine(even, pool.read(cells + column * windows.cell_stride));
    }
  }
  pool.write(out, pool.combine(even, odd));
}

// The arguments are copies, so that the compiler need not reload them after each store.
template <int kCount, int kWidest, class Pool>
void pool_any_windows(const Windows windows, const Pool pool, const void* input, void* output) {
  constexpr int64_t kBlock = int64_t{kChains} * kCount;
  for (int64_t window = 0; window < windows.count; ++window) {
    const auto* in = static_cast<const typename Pool::In*>(input) + window * windows.step;
    auto* out = static_cast<typename Pool::Out*>(output) + window * windows.cell_stride;
    int64_t channel = 0;
    if constexpr (kCount == kWidest) {
      for (; channel + kBlock <= windows.channels; channel += kBlock) {
        pool_several_vectors<kCount>(windows, pool, in + channel, out + channel);
      }
    }
    for (; channel < windows.channels; channel += kCount) {
      const int64_t start = min(channel, windows.channels - kCount);
      pool_one_vector(windows, pool, in + start, out + start);
    }
  }
}

// The commonest windows, whose loops would cost more than their cells.
template <int kSide, int kCount, class Pool>
void pool_squares(const Windows windows, const Pool pool, const void* input, void* output) {
  for (int64_t window = 0; window < windows.count; ++window) {
    const auto* in = static_cast<const typename Pool::In*>(input) + window * windows.step;
    auto* out = static_cast<typename Pool::Out*>(output) + window * windows.cell_stride;
    for (int64_t channel = 0; channel < windows.channels; channel += kCount) {
      const int64_t start = min(channel, windows.channels - kCount);
      auto total = pool.start();
      NPU_UNROLL
      for (int64_t cell = 0; cell < int64_t{kSide} * kSide; ++cell) {
        const int64_t offset =
            cell / kSide * windows.row_stride + cell % kSide * windows.cell_stride;
        total = pool.combine(total, pool.read(in + start + offset));
      }
      pool.write(out + start, total);
    }
  }
}

template <int kCount, int kWidest, class Pool>
void pool_windows(const Windows& windows, const Pool& pool, const void* input, void* output) {
  if constexpr (kCount >= 4 && sizeof(typename Pool::V) >= 16) {
    const int64_t side = windows.rows == windows.columns ? windows.rows : 0;
    if (side == 2) return pool_squares<2, kCount>(windows, pool, input, output);
    if (side == 3) return pool_squares<3, kCount>(windows, pool, input, output);
  }
  pool_any_windows<kCount, kWidest>(windows, pool, input, output);
}

template <template <int> class Pool, int kWidest>
void pool(const Windows& windows, const PoolBounds& bounds, const void* input, void* output) {
  with_lanes_for<kWidest>(windows.channels, [&]<int kCount>() {
    pool_windows<kCount, kWidest>(windows, Pool<kCount>{bounds}, input, output);
  });
}

// Only reductions take minima, and their windows are never squares.
void min_f32(const Windows& windows, const PoolBounds& bounds, const void* input, void* output) {
  with_lanes_for<kLanes>(windows.channels, [&]<int kCount>() {
    pool_any_windows<kCount, kLanes>(windows, FloatMin<kCount>{{bounds}}, input, output);
  });
}

void average_8(const Windows& windows, const PoolBounds& bounds, const void* input, void* output) {
  const auto cells = static_cast<int32_t>(windows.rows * windows.columns);
  with_lanes_for<kLanes>(windows.channels, [&]<int kCount>() {
    pool_windows<kCount, kLanes>(windows, ByteAverage<kCount>{{bounds}, cells}, input, output);
  });
}

}  // namespace

const PoolMicrokernels pool_family{
    .max_f32 = pool<FloatMax, kLanes>,
    .min_f32 = min_f32,
    .sum_f32 = pool<FloatSum, kLanes>,
    .max_8 = pool<ByteMax, kVectorBytes>,
    .average_8 = average_8,
    .sum_8 = pool<ByteSum, kLanes>,
};

}  // namespace npu::cpu::NPU_ISA
