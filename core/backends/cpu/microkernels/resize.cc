#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/lanes.h"

namespace npu::cpu::NPU_ISA {
namespace {

// Calls body<kCount>(tap, low, high, to) for each vector of channels, with its three offsets.
template <class Body>
NPU_INLINE void for_each_vector(const Stretch stretch, const Body& body) {
  // Three colours go as four lanes, wherever the input and the output both have a cell to follow.
  int64_t first = 0;
  if (stretch.channels == 3) {
    const int32_t last = stretch.taps[stretch.cells - 1].high;
    for (; stretch.taps[first].high < last; ++first) {
      const Tap tap = stretch.taps[first];
      body.template operator()<4>(tap, tap.low * int64_t{3}, tap.high * int64_t{3}, first * 3);
    }
  }
  with_lanes_for<kLanes>(stretch.channels, [&]<int kCount>() {
    for (int64_t cell = first; cell < stretch.cells; ++cell) {
      const Tap tap = stretch.taps[cell];
      cover<kCount>(stretch.channels, [&](int64_t channel) {
        body.template operator()<kCount>(tap, tap.low * stretch.channels + channel,
                                         tap.high * stretch.channels + channel,
                                         cell * stretch.channels + channel);
      });
    }
  });
}

// Between equal cells the sum could be a bit off.
template <class V>
NPU_INLINE V mix(V low, V high, float weight) {
  return low == high ? low : multiply_add(high, splat<V>(weight), low * (1 - weight));
}

template <class V>
NPU_INLINE V mix(V low, V high, int32_t fixed_weight) {
  return low * (1 << kTapBits) + (high - low) * fixed_weight;
}

[[gnu::flatten]] void stretch_f32(const Stretch& stretch, const void* row, void* stretched) {
  const auto* in = static_cast<const float*>(row);
  auto* out = static_cast<float*>(stretched);
  for_each_vector(stretch, [=]<int kCount>(Tap tap, int64_t low, int64_t high, int64_t to) {
    using V = Vector<float, kCount>;
    store(out + to, mix(load<V>(in + low), load<V>(in + high), tap.weight));
  });
}

void blend_f32(const void* low, const void* high, int64_t count, const Tap& tap, void* output) {
  const float weight = tap.weight;
  with_lanes_for<kLanes>(count, [=]<int kCount>() {
    using V = Vector<float, kCount>;
    cover<kCount>(count, [=](int64_t at) {
      store(static_cast<float*>(output) + at,
            mix(load<V>(static_cast<const float*>(low) + at),
                load<V>(static_cast<const float*>(high) + at), weight));
    });
  });
}

[[gnu::flatten]] void stretch_s8(const Stretch& stretch, const void* row, void* stretched) {
  const auto* in = static_cast<const uint8_t*>(row);
  auto* out = static_cast<int32_t*>(stretched);
  for_each_vector(stretch, [=]<int kCount>(Tap tap, int64_t low, int64_t high, int64_t to) {
    // With its top bit flipped, a signed byte reads as 128 more than it is.
    const auto raised = mix(load_byte_lanes<kCount>(in + low) ^ 128,
                            load_byte_lanes<kCount>(in + high) ^ 128, tap.fixed_weight);
    store(out + to, raised - (128 << kTapBits));
  });
}

void blend_s8(const void* low, const void* high, int64_t count, const Tap& tap, void* output) {
  const int32_t weight = tap.fixed_weight;
  with_lanes_for<kLanes>(count, [=]<int kCount>() {
    using V = Vector<int32_t, kCount>;
    cover<kCount>(count, [=](int64_t at) {
      const V sum = mix(load<V>(static_cast<const int32_t*>(low) + at),
                        load<V>(static_cast<const int32_t*>(high) + at), weight);
      const V away_from_zero = sum + (sum >> 31) + (1 << (2 * kTapBits - 1));
      store_byte_lanes<kCount>(static_cast<uint8_t*>(output) + at,
                               away_from_zero >> (2 * kTapBits));
    });
  });
}

// a * b + c, rounded once on every CPU.
template <class V>
NPU_INLINE V fuse(V a, float b, V c) {
  if constexpr (kVectorBytes >= 32 && sizeof(V) >= 16) return multiply_add(a, splat<V>(b), c);
  NPU_UNROLL
  for (int lane = 0; lane < kCountOf<V>; ++lane) c[lane] = __builtin_fmaf(a[lane], b, c[lane]);
  return c;
}

[[gnu::flatten]] void bilinear_u8(const Stretch& stretch, const uint8_t* top, const uint8_t* bottom,
                                  float down, uint8_t* output) {
  const float up = 1 - down;
  for_each_vector(stretch, [=]<int kCount>(Tap tap, int64_t low, int64_t high, int64_t to) {
    const auto read = [](const uint8_t* from) {
      return convert<Vector<float, kCount>>(load_byte_lanes<kCount>(from));
    };
    const float right = tap.weight;
    const float left = 1 - right;
    auto sum = read(bottom + low) * down * left;
    sum = fuse(read(top + low) * up, left, sum);
    sum = fuse(read(top + high) * up, right, sum);
    sum = fuse(read(bottom + high) * down, right, sum);
    store_byte_lanes<kCount>(output + to, convert<Vector<int32_t, kCount>>(sum + 0.5F));
  });
}

[[gnu::flatten]] void sum_cells_f32(const CellSums& sums, const float* input, float* output) {
  with_lanes_for<kLanes>(sums.channels, [=]<int kCount>() {
    using V = Vector<float, kCount>;
    for (int64_t cell = 0; cell < sums.cells; ++cell) {
      const WeightedCell* terms = sums.terms + cell * sums.terms_each;
      cover<kCount>(sums.channels, [=](int64_t channel) {
        V sum{};
        for (const WeightedCell* term = terms; term < terms + sums.terms_each; ++term) {
          sum = multiply_add(load<V>(input + term->cell * sums.stride + channel),
                             splat<V>(term->weight), sum);
        }
        store(output + cell * sums.stride + channel, sum);
      });
    }
  });
}

}  // namespace

const ResizeMicrokernels resize_family{
    .f32 = {stretch_f32, blend_f32},
    .s8 = {stretch_s8, blend_s8},
    .u8 = bilinear_u8,
    .sum_cells_f32 = sum_cells_f32,
};

}  // namespace npu::cpu::NPU_ISA
