#include "base/random.h"

#include <random>

namespace npu {

uint64_t RandomKeys::take(std::optional<uint64_t> operators_seed) {
  if (const std::optional<uint64_t> known = seed ? seed : operators_seed) {
    return random_bits(random_bits(random_bits(*known, 0), run), taken++);
  }
  std::random_device system;
  return std::uniform_int_distribution<uint64_t>()(system);
}

}  // namespace npu
