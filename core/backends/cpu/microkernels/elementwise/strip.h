#pragma once

// Loops that take a strip through a function of vectors of the stored elements.

#include "backends/cpu/microkernels/elementwise/elementwise.h"
#include "backends/cpu/microkernels/simd/simd.h"

namespace npu::cpu::NPU_ISA {

// One input of several. An element that serves the whole strip is read again and again from
// `copies`, so that one loop does for both kinds.
template <class T, int kCount>
class StripReader {
 public:
  using Elements = Vector<T, kCount>;

  template <int kCopies>
  NPU_INLINE StripReader(const Strip& strip, int input, Elements (&copies)[kCopies])
      : at_(static_cast<const T*>(strip.in[input])), stride_(strip.step[input] * kCount) {
    if (stride_ != 0) return;
    NPU_UNROLL
    for (Elements& copy : copies) copy = splat<Elements>(load<T>(at_));
    at_ = reinterpret_cast<const T*>(copies);
  }

  // It looks no further ahead than there are copies.
  NPU_INLINE Elements ahead(int vectors) const { return load<Elements>(at_ + vectors * kCount); }
  NPU_INLINE void skip(int vectors) { at_ += vectors * stride_; }
  NPU_INLINE Elements next() {
    const Elements elements = ahead(0);
    skip(1);
    return elements;
  }
  NPU_INLINE Elements last(int64_t count) const { return load_first<Elements>(at_, count); }

 private:
  const T* at_;
  int64_t stride_;
};

// Arm's vectors are short, so its loops take several at a time, and load and store them in pairs.
inline constexpr int kVectorsAtOnce = kIsNeon ? 4 : 1;

template <class In, int kCount = kLanes, int kAtOnce = kVectorsAtOnce, class Function>
NPU_INLINE void map_vectors(const Strip& strip, const Function& function) {
  using Elements = Vector<In, kCount>;
  using Result = decltype(function(Elements{}));
  const auto* in = static_cast<const In*>(strip.in[0]);
  auto* out = static_cast<char*>(strip.out);
  int64_t left = strip.count;
  const auto take = [&]<int kVectors>() NPU_INLINE_LAMBDA {
    for (; left >= kVectors * kCount; left -= kVectors * kCount) {
      Result results[kVectors];
      NPU_UNROLL
      for (int at = 0; at < kVectors; ++at, in += kCount)
        results[at] = function(load<Elements>(in));
      NPU_UNROLL
      for (int at = 0; at < kVectors; ++at, out += sizeof(Result)) store(out, results[at]);
    }
  };
  if constexpr (kAtOnce > 1) take.template operator()<kAtOnce>();
  take.template operator()<1>();
  if (left > 0) store_first(out, function(load_first<Elements>(in, left)), left);
}

template <class In, int kCount = kLanes, int kAtOnce = kVectorsAtOnce, class Function>
NPU_INLINE void zip_vectors(const Strip& strip, const Function& function) {
  using Elements = Vector<In, kCount>;
  using Result = decltype(function(Elements{}, Elements{}));
  Elements copies[2][kAtOnce];
  StripReader<In, kCount> a(strip, 0, copies[0]);
  StripReader<In, kCount> b(strip, 1, copies[1]);
  auto* out = static_cast<char*>(strip.out);
  int64_t left = strip.count;
  const auto take = [&]<int kVectors>() NPU_INLINE_LAMBDA {
    for (; left >= kVectors * kCount; left -= kVectors * kCount) {
      Result results[kVectors];
      NPU_UNROLL
      for (int at = 0; at < kVectors; ++at) results[at] = function(a.ahead(at), b.ahead(at));
      a.skip(kVectors);
      b.skip(kVectors);
      NPU_UNROLL
      for (int at = 0; at < kVectors; ++at, out += sizeof(Result)) store(out, results[at]);
    }
  };
  if constexpr (kAtOnce > 1) take.template operator()<kAtOnce>();
  take.template operator()<1>();
  if (left > 0) store_first(out, function(a.last(left), b.last(left)), left);
}

}  // namespace npu::cpu::NPU_ISA
