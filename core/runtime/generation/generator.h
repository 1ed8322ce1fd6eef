#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/generation/decoder.h"
#include "runtime/generation/sampler.h"

namespace npu::runtime {

// A conversation with a decoder: the tokens so far, and the turn that is adding to them. It serves
// one thread at a time, but for cancel().
class Generator {
 public:
  Generator(std::shared_ptr<Graph> graph, Options options);

  // Each of these two ends the turn.
  void set_input(std::string_view name, const HostTensor& tensor);
  void rewind(int64_t length);

  // Adds the tokens to the conversation, and returns the number of the new turn. Nothing runs yet.
  // An encoder's output starts a new conversation.
  uint64_t start(std::span<const int64_t> tokens, const std::optional<HostTensor>& encoder_output,
                 Options options, int64_t timeout_ns);
  // Returns nothing once the turn is over. If a turn fails before its first token, its prompt is
  // taken back.
  std::optional<int64_t> next(uint64_t turn);
  void cancel() { control_.cancel(); }

  std::span<const int64_t> tokens();

 private:
  class Claim;

  void end_turn(int64_t length);
  void check_context(int64_t length) const;
  // Runs the tokens that the cache lacks.
  void catch_up();
  bool is_out_of_positions();

  Decoder decoder_;
  std::optional<int64_t> context_length_;
  std::vector<int64_t> tokens_;
  std::atomic<bool> is_claimed_{false};

  uint64_t turn_ = 0;
  RunControl control_;
  Sampler sampler_;
  std::vector<int64_t> stop_tokens_;
  int64_t tokens_left_ = 0;
  // The conversation goes back to this length if the turn fails.
  int64_t settled_length_ = 0;
};

}  // namespace npu::runtime
