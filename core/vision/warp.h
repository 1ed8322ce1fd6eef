#pragma once

#include "vision/resampler.h"

namespace npu::vision {

// As `resample`, for extents that are in the frame once it is turned back by `angle`. They may
// overhang it. `emit` is called on this thread.
void resample_turned(const cpu::Isa& isa, cpu::ThreadPool& pool, const Frame& frame,
                     const Resampling& resampling, double angle,
                     FunctionRef<void(int64_t, const uint8_t*)> emit);

}  // namespace npu::vision
