#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/isa.h"
#include "backends/cpu/thread_pool.h"
#include "base/function_ref.h"
#include "vision/frame.h"
#include "vision/taps.h"

namespace npu::vision {

// How one axis of a frame lands on the same axis of a tensor.
struct AxisFit {
  Extent source;
  // The tensor's length, and the part of it that the frame fills.
  int64_t length;
  int64_t start;
  int64_t filled;
};

struct Resampling {
  AxisFit across;
  AxisFit down;
  std::span<const ColorChannel> channels;
  // A row holds one channel after another, or else one pixel after another.
  bool is_planar;
  uint8_t pad;
  bool is_antialiased;
};

// Resizes a frame and converts its colours. `emit` gets each row that the frame fills, with its
// number in the tensor, and with the padding at its sides. It may be called from several threads.
void resample(const cpu::Isa& isa, cpu::ThreadPool& pool, const Frame& frame,
              const Resampling& resampling, FunctionRef<void(int64_t, const uint8_t*)> emit);

}  // namespace npu::vision
