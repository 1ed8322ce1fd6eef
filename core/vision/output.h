#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/options.h"
#include "ir/value.h"
#include "runtime/port.h"

namespace npu::vision {

// A model's output, with a fixed shape and data of that size, which need not be aligned.
struct Output : ir::Value {
  // Raw bytes take the descriptor's shape. An open batch is 1, and the size settles one more.
  Output(const ir::Value& descriptor, const runtime::HostTensor& tensor);

  // Not for an output that is quantized along an axis.
  std::vector<float> reals_at(std::span<const int64_t> places) const;
  std::vector<float> reals() const;

  const std::byte* bytes;
};

struct Result {
  int64_t index;
  float score;
  // Left, top, right and bottom.
  std::array<float, 4> box;
  const char* label;
};

// What turns an output into scores from 0 to 1.
enum class Activation { kAuto, kNone, kSoftmax, kSigmoid };
Activation take_activation(Options& options);

// Over rows of `length` scores. kAuto means `for_logits` if any is outside 0 to 1.
void activate(std::vector<float>& scores, int64_t length, Activation activation,
              Activation for_logits);

}  // namespace npu::vision
