#include "base/random.h"

#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace npu {

uint64_t digest(std::span<const std::byte> bytes, uint64_t before) {
  uint64_t hash = random_bits(before, bytes.size());
  for (size_t at = 0; at < bytes.size(); at += sizeof hash) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], std::min(sizeof word, bytes.size() - at));
    hash = random_bits(hash, word);
  }
  return hash;
}

uint64_t RandomKeys::take(std::optional<uint64_t> operators_seed) {
  if (const std::optional<uint64_t> known = seed ? seed : operators_seed) {
    return random_bits(random_bits(random_bits(*known, 0), run), taken++);
  }
  // std::random_device asks the CPU for entropy, which can take 40 microseconds.
  uint64_t key = 0;
  if (getentropy(&key, sizeof key) != 0)
    fail(ErrorKind::kIo, "the system gives no random numbers; give the option \"seed\"");
  return key;
}

}  // namespace npu
