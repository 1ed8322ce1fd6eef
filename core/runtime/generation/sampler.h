#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/options.h"
#include "base/random.h"

namespace npu::runtime {

// Chooses each next token from its logits.
class Sampler {
 public:
  // It takes the likeliest token.
  Sampler() = default;
  // Takes "temperature", "top_k", "top_p" and "seed".
  explicit Sampler(Options& options);

  int64_t choose(std::span<const float> logits);

 private:
  double temperature_ = 0;
  int64_t top_k_ = INT64_MAX;
  double top_p_ = 1;
  RandomKeys keys_;
  // Each is a token's weight and its id.
  std::vector<std::pair<double, int64_t>> candidates_;
};

}  // namespace npu::runtime
