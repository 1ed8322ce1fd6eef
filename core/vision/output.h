#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ir/value.h"

namespace npu::vision {

// A model's output, with a fixed shape and data of that size, which need not be aligned. It is u8,
// s8, s16, f16 or f32, with one scale: any other is converted to f32.
struct Output : ir::Value {
  // Without a `spec`, raw bytes take the descriptor's shape. An open batch is then 1, and the size
  // settles one more dimension.
  Output(const ir::Value& descriptor, const void* data, int64_t size,
         const std::optional<ir::Typespec>& spec);

  // Keeps one index of the first axis.
  void choose_sample(int64_t index);

  // These give real values. The first converts into `room` only if it must.
  const float* reals(int64_t first, int64_t count, std::vector<float>& room) const;
  std::vector<float> reals() const;
  float at(int64_t place) const;

  const std::byte* bytes;
  // Whether it was of integers with no scale.
  bool holds_integers;

 private:
  std::shared_ptr<const std::vector<float>> converted_;
};

// What turns an output into scores from 0 to 1.
enum class Activation { kAuto, kNone, kSoftmax, kSigmoid };
inline constexpr const char* kActivations[] = {"auto", "none", "softmax", "sigmoid"};

// kAuto becomes kNone or `for_logits` if the output's quantized range tells which. If it does not,
// that is an error.
Activation require_activation(Activation activation, const Output& output, Activation for_logits);
// Likewise, but probabilities that add up to 1 stay, and where the range does not tell, scores are
// logits if any is outside 0 to 1.
Activation settle_activation(Activation activation, const Output& output, Activation for_logits);
void activate(std::span<float> scores, Activation activation);
float sigmoid(float logit);

}  // namespace npu::vision
