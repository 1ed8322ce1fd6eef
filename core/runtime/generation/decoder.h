#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/generation/decoder_ports.h"
#include "runtime/state_buffer.h"

namespace npu::runtime {

// Runs a decoder on the next few tokens of one sequence, and keeps its cache.
class Decoder {
 public:
  explicit Decoder(std::shared_ptr<Graph> graph);
  ~Decoder();
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  const Graph& graph() const { return *graph_; }
  const DecoderPorts& ports() const { return ports_; }
  // It counts the tokens that the cache holds.
  int64_t length() const { return length_; }
  // Returns the most tokens that the next run may take.
  int64_t most_tokens() const;
  // Returns 0 if neither the graph nor a run has told it.
  int64_t vocabulary() const { return vocabulary_; }

  // Copies the tensor, and empties the cache, which came from the last one.
  void set_input(size_t index, const HostTensor& tensor);
  void check_ready() const;
  // If it fails, the cache is as it was.
  void run(std::span<const int64_t> tokens, bool gives_logits, RunControl& control);
  // These are for the token after the last run's.
  std::span<const float> logits() const {
    return {logits_.data<float>(), static_cast<size_t>(vocabulary_)};
  }
  void truncate(int64_t length);

 private:
  struct Input {
    bool is_given = false;
    ir::Shape shape;
    Buffer data;
  };

  void fill_input(size_t index, std::span<const int64_t> tokens);
  void feed(Execution& execution, std::span<const int64_t> tokens);
  void take_logits(const Execution& execution);
  bool is_renewed(size_t cache) const {
    return length_ == 0 || !ports_.caches[cache].is_of_encoder;
  }
  void recount() noexcept;

  const std::shared_ptr<Graph> graph_;
  const DecoderPorts ports_;
  std::vector<Input> inputs_;
  std::vector<StateBuffer> caches_;
  Buffer logits_;
  int64_t vocabulary_ = 0;
  int64_t length_ = 0;
  int64_t counted_bytes_ = 0;
};

}  // namespace npu::runtime
