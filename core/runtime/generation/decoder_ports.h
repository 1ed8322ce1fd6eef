#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/graph.h"

namespace npu::runtime {

// What each input of a decoder is for, by the names that exporters give them.
struct DecoderPorts {
  enum class Role {
    kTokens,
    kMask,
    kPositions,
    kEncoderMask,
    kUsesCache,
    kLogitsToKeep,
    kCache,
    // Only the caller knows its value, as with an encoder's output.
    kGiven,
  };

  struct Cache {
    size_t input;
    size_t output;
    ir::Shape empty_shape;
    // It holds keys or values of the encoder's output, which only the first run gives.
    bool is_of_encoder;
  };

  // Refuses a graph that is not a decoder with a cache.
  explicit DecoderPorts(const Graph& graph);

  // There is one for each input.
  std::vector<Role> roles;
  std::vector<Cache> caches;
  size_t tokens = 0;
  size_t logits = 0;
  std::optional<size_t> encoder_output;
  // It is one If, with a branch for the first run and one for the rest.
  bool is_merged = false;
};

// Returns the most tokens that the model takes, if its exporter left that beside its file.
std::optional<int64_t> stated_context_length(const Graph& graph);

}  // namespace npu::runtime
