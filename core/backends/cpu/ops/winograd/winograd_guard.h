#pragma once

// Keeps the error of each output of Winograd's method bounded by the inputs in its own window.
//
// A patch's outputs are computed from all of its inputs, with terms that cancel, so each output's
// rounding error follows the largest input of the whole patch. That is harmless while each window's
// pixels are of like magnitude to that one. Any other patch has to be convolved directly.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "backends/cpu/engine/step_context.h"
#include "backends/cpu/microkernels/gemm/winograd.h"
#include "backends/cpu/ops/conv/problem.h"

namespace npu::cpu {

class WinogradGuard {
 public:
  // None for weights that only direct convolution is right for: those that count, which must do so
  // exactly; those that leave out part of the window; and those that are huge or not finite.
  static std::optional<WinogradGuard> for_weights(const ir::Value& weights,
                                                  const WinogradMicrokernels& kernels);

  static int64_t scratch_bytes(const Convolution& shape);
  // Fills the context's scratch memory with the magnitudes of the pixels of its padded input.
  void measure(const StepContext& context, const Convolution& shape) const;
  // Whether the patch of `side` by `side` outputs from this one may be transformed.
  static bool admits(const StepContext& context, const Convolution& shape, int64_t side,
                     int64_t image, int64_t row, int64_t column);

 private:
  WinogradGuard(const WinogradMicrokernels& kernels, std::vector<float> importance)
      : kernels_(&kernels), importance_(std::move(importance)) {}

  const WinogradMicrokernels* kernels_;
  // Pixels are measured twice, and this has a factor for each input channel for each time. The
  // first are all 1. The second follow the channel's weights, or else a channel of large numbers
  // and small weights would hide an outlier in the others.
  std::vector<float> importance_;
};

}  // namespace npu::cpu
