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

  NPU_INLINE StripReader(const Strip& strip, int input, Elements& copies)
      : at_(static_cast<const T*>(strip.in[input])), stride_(strip.step[input] * kCount) {
    if (stride_ != 0) return;
    copies = splat<Elements>(load<T>(at_));
    at_ = reinterpret_cast<const T*>(&copies);
  }

  NPU_INLINE Elements next() {
    const auto elements = load<Elements>(at_);
    at_ += stride_;
    return elements;
  }
  NPU_INLINE Elements last(int64_t count) const { return load_first<Elements>(at_, count); }

 private:
  const T* at_;
  int64_t stride_;
};

template <class In, int kCount = kLanes, class Function>
NPU_INLINE void map_vectors(const Strip& strip, const Function& function) {
  using Elements = Vector<In, kCount>;
  const auto* in = static_cast<const In*>(strip.in[0]);
  auto* out = static_cast<char*>(strip.out);
  int64_t left = strip.count;
  for (; left >= kCount; left -= kCount, in += kCount) {
    const auto result = function(load<Elements>(in));
    store(out, result);
    out += sizeof result;
  }
  if (left > 0) store_first(out, function(load_first<Elements>(in, left)), left);
}

template <class In, int kCount = kLanes, class Function>
NPU_INLINE void zip_vectors(const Strip& strip, const Function& function) {
  Vector<In, kCount> copies[2];
  StripReader<In, kCount> a(strip, 0, copies[0]);
  StripReader<In, kCount> b(strip, 1, copies[1]);
  auto* out = static_cast<char*>(strip.out);
  int64_t left = strip.count;
  for (; left >= kCount; left -= kCount) {
    const auto result = function(a.next(), b.next());
    store(out, result);
    out += sizeof result;
  }
  if (left > 0) store_first(out, function(a.last(left), b.last(left)), left);
}

}  // namespace npu::cpu::NPU_ISA
