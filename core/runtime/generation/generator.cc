#include "runtime/generation/generator.h"

#include <algorithm>
#include <utility>

#include "process/thread_poll.h"

namespace npu::runtime {

class Generator::Claim {
 public:
  explicit Claim(Generator& generator) : is_claimed_(generator.is_claimed_) {
    if (is_claimed_.exchange(true, std::memory_order_acquire)) {
      fail(ErrorKind::kInvalidArgument,
           "the generator is in use by another caller; give each its own");
    }
  }
  ~Claim() { is_claimed_.store(false, std::memory_order_release); }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

 private:
  std::atomic<bool>& is_claimed_;
};

Generator::Generator(std::shared_ptr<Graph> graph, Options options)
    : decoder_(std::move(graph)),
      context_length_(options.take_integer("context_length", 1, INT64_MAX)) {
  options.finish();
  if (!context_length_) context_length_ = stated_context_length(decoder_.graph());
}

void Generator::set_input(std::string_view name, const HostTensor& tensor) {
  const Claim claim(*this);
  decoder_.set_input(find_input(decoder_.graph().inputs(), name, ErrorKind::kInvalidInput), tensor);
  ++turn_;
  end_turn(0);
}

void Generator::rewind(int64_t length) {
  const Claim claim(*this);
  if (length < 0 || length > std::ssize(tokens_)) {
    fail(ErrorKind::kInvalidArgument, "the conversation has ", counted(tokens_.size(), "token"),
         ", and cannot be rewound to ", length);
  }
  ++turn_;
  end_turn(length);
}

void Generator::end_turn(int64_t length) {
  tokens_left_ = 0;
  tokens_.resize(length);
  decoder_.truncate(length);
}

std::span<const int64_t> Generator::tokens() {
  const Claim claim(*this);
  return tokens_;
}

void Generator::check_context(int64_t length) const {
  if (length > context_length_.value_or(limits::kElements)) {
    fail(ErrorKind::kLimit, "the conversation has ", length, " tokens, and the model's context is ",
         context_length_.value_or(limits::kElements));
  }
}

uint64_t Generator::start(std::span<const int64_t> tokens,
                          const std::optional<HostTensor>& encoder_output, Options options,
                          int64_t timeout_ns) {
  const Claim claim(*this);
  constexpr int64_t kUsualTokens = 64;
  const int64_t most = options.take_integer("max_tokens", 0, INT64_MAX).value_or(kUsualTokens);
  std::vector<int64_t> stop_tokens = options.take_integers("stop").value_or(std::vector<int64_t>());
  Sampler sampler(options);
  options.finish();
  const int64_t kept = encoder_output ? 0 : std::ssize(tokens_);
  if (tokens.empty() && kept == 0)
    fail(ErrorKind::kInvalidInput, "a conversation must start with at least one token");
  const int64_t vocabulary = decoder_.vocabulary();
  for (const int64_t token : tokens) {
    if (token >= 0 && token < (vocabulary > 0 ? vocabulary : INT32_MAX)) continue;
    fail(ErrorKind::kInvalidInput, "there is no token ", token,
         vocabulary > 0 ? cat("; the model has ", vocabulary) : "");
  }
  check_context(kept + std::ssize(tokens));

  // The caller may be passing the conversation's own tokens.
  const std::vector added(tokens.begin(), tokens.end());
  if (encoder_output) {
    const std::optional<size_t> input = decoder_.ports().encoder_output;
    if (!input)
      fail(ErrorKind::kInvalidInput,
           "the model has no input \"encoder_hidden_states\", for an encoder's output");
    decoder_.set_input(*input, *encoder_output);
    end_turn(0);
  }
  decoder_.check_ready();
  tokens_.insert(tokens_.end(), added.begin(), added.end());
  settled_length_ = std::ssize(tokens_) - std::ssize(added);
  tokens_left_ = most;
  stop_tokens_ = std::move(stop_tokens);
  sampler_ = std::move(sampler);
  control_.arm(timeout_ns, ask_thread_poll);
  return ++turn_;
}

void Generator::catch_up() {
  // With more tokens than this, a run for the last one alone costs less than the others' logits.
  constexpr int64_t kFewTokens = 8;
  const int64_t length = std::ssize(tokens_);
  check_context(length);
  decoder_.truncate(length - 1);
  bool goes_singly = false;
  while (decoder_.length() < length) {
    const int64_t left = length - decoder_.length();
    const bool spares_logits = left > kFewTokens && !decoder_.ports().is_merged;
    const int64_t count =
        goes_singly ? 1 : std::min(left - (spares_logits ? 1 : 0), decoder_.most_tokens());
    const std::span chunk = std::span(tokens_).subspan(decoder_.length(), count);
    try {
      decoder_.run(chunk, count == left || goes_singly, control_);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kInvalidInput) throw;
      if (count == 1 && is_out_of_positions()) {
        fail(ErrorKind::kLimit, "the conversation has ", length,
             " tokens, and the model's context is ", decoder_.length(), " (", error.detail(), ")");
      }
      if (count == 1) throw;
      goes_singly = true;
    }
  }
}

// A model that took a token before can object only to its new position, as when that is past the
// end of a table.
bool Generator::is_out_of_positions() {
  const int64_t length = decoder_.length();
  if (length == 0) return false;
  try {
    decoder_.run(std::span(tokens_).subspan(length - 1, 1), true, control_);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalidInput) throw;
    return true;
  }
  decoder_.truncate(length);
  return false;
}

std::optional<int64_t> Generator::next(uint64_t turn) {
  const Claim claim(*this);
  if (turn != turn_)
    fail(ErrorKind::kInvalidArgument, "the conversation has moved on since this turn was started");
  if (tokens_left_ == 0) return std::nullopt;
  try {
    control_.check();
    catch_up();
    tokens_.push_back(sampler_.choose(decoder_.logits()));
  } catch (...) {
    end_turn(settled_length_);
    throw;
  }
  settled_length_ = std::ssize(tokens_);
  const bool stops = std::ranges::count(stop_tokens_, tokens_.back()) > 0;
  tokens_left_ = stops ? 0 : tokens_left_ - 1;
  return stops ? std::nullopt : std::optional(tokens_.back());
}

}  // namespace npu::runtime
