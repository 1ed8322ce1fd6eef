#pragma once

// Random numbers that are the same on every machine. Each is a hash of a key and a count, so any
// thread can draw any of them.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace npu {

// Returns draw number `count` of the SplitMix64 generator that starts at `key`.
constexpr uint64_t random_bits(uint64_t key, uint64_t count) {
  uint64_t bits = key + (count + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// Tells contents apart, as for a cache's key. It is no defence against a forger.
uint64_t digest(std::span<const std::byte> bytes, uint64_t before = 0);

// Hands a key to each operator that draws in a run.
struct RandomKeys {
  // Without a seed here or from the operator, keys come from the system.
  std::optional<uint64_t> seed;
  // These count the job's earlier runs, and the keys that this one has taken.
  uint64_t run = 0;
  uint64_t taken = 0;

  uint64_t take(std::optional<uint64_t> operators_seed = {});
};

}  // namespace npu
