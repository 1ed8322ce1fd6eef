// Products and sums are never fused here: a spike turns the last bit of a sum into a whole number.

#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/simd.h"

namespace npu::cpu::NPU_ISA {
namespace {

constexpr int kSpikePanel = SpikeProduct::kPanelVectors * kLanes;

// Bit i is set if element i is not zero, as NaN is not.
NPU_INLINE uint64_t nonzero_bits(F32 values) {
#ifdef NPU_AVX512
  return _mm512_cmp_ps_mask(values, F32{}, _CMP_NEQ_UQ);
#elif defined(NPU_AVX2)
  return static_cast<uint32_t>(_mm256_movemask_ps(bit_cast<__m256>(values != F32{})));
#else
  const auto halves = bit_cast<Vector<uint64_t, 2> >((values != F32{}) & S32{1, 2, 4, 8});
  const uint64_t both = halves[0] | halves[1];
  return (both | both >> 32) & 15;
#endif
}

// Lists the places of the inputs that are not zero, and returns the end of the list.
NPU_INLINE int32_t* list_spikes(const float* in, int64_t count, int32_t* places) {
#ifdef NPU_AVX512
  S32 numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const auto take = [&](F32 values) {
    const auto bits = static_cast<__mmask16>(nonzero_bits(values));
    store(places, _mm512_maskz_compress_epi32(bits, bit_cast<__m512i>(numbers)));
    places += __builtin_popcount(bits);
    numbers += kLanes;
  };
  int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) take(load<F32>(in + first));
  if (first < count) take(load_first<F32>(in + first, count - first));
#else
  // A word at a time, since the end of the loop over its bits is hard to predict.
  for (int64_t first = 0; first < count; first += 64) {
    const int64_t length = min<int64_t>(count - first, 64);
    uint64_t bits = 0;
    int64_t at = 0;
    for (; at + kLanes <= length; at += kLanes) {
      bits |= nonzero_bits(load<F32>(in + first + at)) << at;
    }
    if (at < length) bits |= nonzero_bits(load_first<F32>(in + first + at, length - at)) << at;
    for (; bits != 0; bits &= bits - 1) {
      *places++ = static_cast<int32_t>(first + __builtin_ctzll(bits));
    }
  }
#endif
  return places;
}

// kRows rows by the panel that starts at output `first`. `depth_at` gives the inputs that count.
template <int kRows, int kWide, class DepthAt>
NPU_INLINE void weigh_rows(const SpikeProduct& product, int64_t row, int64_t first, int64_t count,
                           const DepthAt& depth_at) {
  const int64_t depth = product.depth;
  const float* in = product.in + row * depth;
  const float* panel = product.weights + first * depth;
  F32 sums[kRows * kWide];
  NPU_UNROLL for (int sum = 0; sum < kRows * kWide; ++sum) {
    sums[sum] = load<F32>(product.bias + first + sum % kWide * kLanes);
  }
  for (int64_t index = 0; index < count; ++index) {
    const int64_t at = depth_at(index);
    NPU_UNROLL for (int sum = 0; sum < kRows * kWide; ++sum) {
      sums[sum] +=
          in[sum / kWide * depth + at] * load<F32>(panel + (at * kWide + sum % kWide) * kLanes);
    }
  }
  const int64_t last_count = min<int64_t>(product.outputs - first - (kWide - 1) * kLanes, kLanes);
  NPU_UNROLL for (int sum = 0; sum < kRows * kWide; ++sum) {
    float* out = product.out + (row + sum / kWide) * product.outputs + first + sum % kWide * kLanes;
    if (sum % kWide == kWide - 1) {
      store_first(out, sums[sum], last_count);
    } else {
      store(out, sums[sum]);
    }
  }
}

template <int kWide>
void weigh_panel(const SpikeProduct& product, int64_t first, const int32_t* const* lists) {
  constexpr int kDenseRows = kVectorBytes == 64 ? 4 : 2;
  // Skipping zeros changes no bit, so the choice is free. Rows that go together share their loads.
  const bool is_dense = (lists[product.rows] - lists[0]) * 5 > product.rows * product.depth * 2;
  int64_t row = 0;
  for (; is_dense && row + kDenseRows <= product.rows; row += kDenseRows) {
    weigh_rows<kDenseRows, kWide>(product, row, first, product.depth,
                                  [](int64_t index) { return index; });
  }
  for (; row < product.rows; ++row) {
    weigh_rows<1, kWide>(product, row, first, lists[row + 1] - lists[row],
                         [list = lists[row]](int64_t index) { return list[index]; });
  }
}

void multiply_spikes(const SpikeProduct& product) {
  int32_t* lists[SpikeProduct::kMostRows + 1];
  lists[0] = product.places;
  for (int64_t row = 0; row < product.rows; ++row) {
    lists[row + 1] = list_spikes(product.in + row * product.depth, product.depth, lists[row]);
  }
  constexpr decltype(&weigh_panel<1>) kByWidth[SpikeProduct::kPanelVectors] = {
      weigh_panel<1>, weigh_panel<2>, weigh_panel<3>, weigh_panel<4>};
  for (int64_t first = 0; first < product.outputs; first += kSpikePanel) {
    kByWidth[(min<int64_t>(product.outputs - first, kSpikePanel) - 1) / kLanes](product, first,
                                                                                lists);
  }
}

// kWide vectors for each tap, or with 0 as many as the spread has.
template <int kWide>
void add_spikes(const SpikeSpread& spread, const float* in, const int32_t* place,
                const int32_t* end, float* sums) {
  const SpikeSpread local = spread;  // Else each store might have changed it.
  const int64_t padded = kWide > 0 ? int64_t{kWide} * kLanes : local.padded;
  for (; place != end; ++place) {
    const SpikeSpread::Fan fan = local.fans[*place];
    const F32 value = splat<F32>(in[*place]);
    float* corner = sums + fan.sums;
    const float* weights = local.weights + fan.weights;
    for (const auto* tap = local.taps + fan.first_tap; tap != local.taps + fan.end_tap; ++tap) {
      float* to = corner + tap->sums;
      const float* from = weights + tap->weights;
      _Pragma("GCC unroll 4") for (int64_t at = 0; at < padded; at += kLanes) {
        store(to + at, load<F32>(to + at) + value * load<F32>(from + at));
      }
    }
  }
}

void spread_spikes(const SpikeSpread& spread, const float* in, int32_t* places, float* sums,
                   float* out) {
  const int64_t pixel_size = spread.groups * spread.padded;
  const int64_t size = spread.pixels * pixel_size;
  const float* bias = spread.bias;
  for (int64_t at = 0, channel = 0; at < size; at += kLanes) {
    store(sums + at, load<F32>(bias + channel));
    channel = channel + kLanes == pixel_size ? 0 : channel + kLanes;
  }

  constexpr decltype(&add_spikes<0>) kByWidth[] = {add_spikes<0>, add_spikes<1>, add_spikes<2>,
                                                   add_spikes<0>, add_spikes<4>};
  const int64_t vectors = spread.padded / kLanes;
  kByWidth[vectors <= 4 ? vectors : 0](spread, in, places, list_spikes(in, spread.inputs, places),
                                       sums);
  if (sums == out) return;

  const int64_t channels = spread.channels;
  for (const float* from = sums; from != sums + size; from += vectors * kLanes, out += channels) {
    for (int64_t at = 0; at < channels; at += kLanes) {
      store_first(out + at, load<F32>(from + at), min<int64_t>(channels - at, kLanes));
    }
  }
}

template <NeuronSteps::Dynamics kDynamics, bool kWhole>
NPU_INLINE void advance_vector(const NeuronSteps& neurons, int64_t step_offset, int64_t first) {
  const auto read = [&](const float* from) {
    return kWhole ? load<F32>(from + first) : load_first<F32>(from + first, neurons.count - first);
  };
  const auto write = [&](float* to, F32 values) {
    kWhole ? store(to + first, values) : store_first(to + first, values, neurons.count - first);
  };
  const auto parameter = [&](NeuronSteps::Parameter row) {
    return load<F32>(neurons.parameters + row * neurons.parameter_stride + first);
  };
  const auto settle = [&](F32 state) {
    return bit_cast<F32>(bit_cast<S32>(state) & INT32_MAX) < neurons.least_state ? F32{} : state;
  };

  F32 drive = read(neurons.in + step_offset);
  if constexpr (kDynamics == NeuronSteps::kCurrentBased) {
    const F32 current = read(neurons.currents);
    drive = settle(current + parameter(NeuronSteps::kCurrentRate) *
                                 (parameter(NeuronSteps::kCurrentGain) * drive - current));
    write(neurons.currents, drive);
  }
  drive *= parameter(NeuronSteps::kGain);
  const F32 before = read(neurons.voltages);
  F32 voltage = kDynamics == NeuronSteps::kIntegrator
                    ? before + drive
                    : settle(before + parameter(NeuronSteps::kRate) *
                                          (parameter(NeuronSteps::kRest) - before + drive));

  const F32 threshold = parameter(NeuronSteps::kThreshold);
  const F32 one = splat<F32>(1.0F);
  F32 result = voltage;
  if (neurons.reset == NeuronSteps::kToValue) {
    result = voltage > threshold ? one : F32{};
    voltage = voltage > threshold ? parameter(NeuronSteps::kResetValue) : voltage;
  } else if (neurons.reset == NeuronSteps::kSubtract) {
    result = voltage > threshold ? one : F32{};
    voltage = voltage > threshold ? voltage - threshold : voltage;
  } else if (neurons.reset != NeuronSteps::kNeverFires) {
    const F32 owed = before > threshold ? threshold : F32{};
    voltage -= owed;
    result = voltage > threshold ? one : F32{};
    if (neurons.reset == NeuronSteps::kSubtractGuarded) {
      voltage -= (voltage > threshold ? threshold : F32{}) - owed;
    }
  }
  write(neurons.voltages, voltage);
  write(neurons.out + step_offset, result);
  if (neurons.trace != nullptr) write(neurons.trace + step_offset, voltage);
}

template <NeuronSteps::Dynamics kDynamics>
void advance_steps(const NeuronSteps& given) {
  const NeuronSteps neurons = given;  // Else each store might have changed it.
  for (int64_t step = 0; step < neurons.steps; ++step) {
    const int64_t offset = step * neurons.step_stride;
    int64_t first = 0;
    for (; first + kLanes <= neurons.count; first += kLanes) {
      advance_vector<kDynamics, true>(neurons, offset, first);
    }
    if (first < neurons.count) advance_vector<kDynamics, false>(neurons, offset, first);
  }
}

void advance_neurons(const NeuronSteps& neurons) {
  switch (neurons.dynamics) {
    case NeuronSteps::kIntegrator:
      return advance_steps<NeuronSteps::kIntegrator>(neurons);
    case NeuronSteps::kLeaky:
      return advance_steps<NeuronSteps::kLeaky>(neurons);
    case NeuronSteps::kCurrentBased:
      return advance_steps<NeuronSteps::kCurrentBased>(neurons);
  }
}

}  // namespace

const SpikingMicrokernels spiking_family{
    .lanes = kLanes,
    .multiply = multiply_spikes,
    .spread = spread_spikes,
    .advance = advance_neurons,
};

}  // namespace npu::cpu::NPU_ISA
