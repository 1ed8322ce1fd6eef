#include "runtime/generation/decoder.h"

#include <algorithm>
#include <utility>

#include "ir/real.h"

namespace npu::runtime {

Decoder::Decoder(std::shared_ptr<Graph> graph)
    : graph_(std::move(graph)), ports_(*graph_), inputs_(graph_->inputs().size()) {
  for (const DecoderPorts::Cache& cache : ports_.caches)
    caches_.emplace_back(graph_->executable(), graph_->inputs()[cache.input].value.type,
                         cache.input, cache.output);
  const ir::Shape& logits = graph_->outputs()[ports_.logits].value.shape;
  if (logits.rank() > 0) vocabulary_ = std::max<int64_t>(logits[-1], 0);
}

Decoder::~Decoder() { graph_->count_working_bytes(-counted_bytes_); }

int64_t Decoder::most_tokens() const {
  // A run's memory grows with its tokens, and its speed hardly does past this.
  constexpr int64_t kChunk = 132;
  constexpr int64_t kFirstMergedChunk = 1024;
  const ir::Shape& shape = graph_->inputs()[ports_.tokens].value.shape;
  if (shape.rank() > 0 && shape[-1] == 1) return 1;
  // The later branch of a merged decoder was traced with one token, and may have no causal mask.
  return !ports_.is_merged ? kChunk : length_ == 0 ? kFirstMergedChunk : 1;
}

void Decoder::set_input(size_t index, const HostTensor& tensor) {
  using enum DecoderPorts::Role;
  const Port& port = graph_->input(index);
  if (ports_.roles[index] != kGiven && ports_.roles[index] != kEncoderMask) {
    fail(ErrorKind::kInvalidArgument, port.label(), " is one that the generator supplies");
  }
  const ir::Shape shape = port.shape_for(tensor, port.value.type);
  Input& input = inputs_[index];
  graph_->allocating([&] { input.data.assign(tensor.data, tensor.size); });
  input.shape = shape;
  input.is_given = true;
  length_ = 0;
  recount();
}

void Decoder::check_ready() const {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const DecoderPorts::Role role = ports_.roles[index];
    const bool is_needed = role == DecoderPorts::Role::kGiven ||
                           (role == DecoderPorts::Role::kEncoderMask && !ports_.encoder_output);
    if (is_needed && !inputs_[index].is_given) {
      const Port& port = graph_->inputs()[index];
      fail(ErrorKind::kInvalidInput, port.label(), " takes ", port.value, ", and has not been set");
    }
  }
}

void Decoder::fill_input(size_t index, std::span<const int64_t> tokens) {
  using enum DecoderPorts::Role;
  const Port& port = graph_->inputs()[index];
  const DecoderPorts::Role role = ports_.roles[index];
  int64_t count = role == kTokens || role == kPositions ? std::ssize(tokens) : 1;
  if (role == kMask) count = length_ + std::ssize(tokens);
  if (role == kEncoderMask) {
    const ir::Shape& encoded = inputs_[*ports_.encoder_output].shape;
    count = encoded.rank() >= 2 ? encoded[-2] : 1;
  }
  const int rank = port.value.shape.rank();
  const ir::Typespec spec{port.value.type, rank == 0   ? ir::Shape{}
                                           : rank == 1 ? ir::Shape{count}
                                                       : ir::Shape{1, count}};
  Input& input = inputs_[index];
  input.shape =
      port.shape_for({nullptr, ir::Typespec{spec.type, {count}}.byte_size(), spec}, spec.type);
  if (spec.byte_size() > input.data.capacity()) input.data.resize(2 * spec.byte_size());
  for (int64_t at = 0; at < count; ++at) {
    const int64_t value = role == kTokens      ? tokens[at]
                          : role == kPositions ? length_ + at
                          : role == kUsesCache ? std::min<int64_t>(length_, 1)
                                               : 1;
    ir::store_bits(ir::bit_width(spec.type), input.data.data(), at, value);
  }
}

void Decoder::feed(Execution& execution, std::span<const int64_t> tokens) {
  for (size_t output = 0; output < graph_->outputs().size(); ++output)
    execution.offer_output(output, nullptr, 0);
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (ports_.roles[index] == DecoderPorts::Role::kCache) continue;
    if (!inputs_[index].is_given) fill_input(index, tokens);
    execution.set_input(index, inputs_[index].shape, inputs_[index].data.data());
  }
  for (size_t cache = 0; cache < caches_.size(); ++cache) {
    if (length_ == 0) caches_[cache].assign(ports_.caches[cache].empty_shape, nullptr);
    caches_[cache].feed(execution, std::ssize(tokens));
  }
}

void Decoder::take_logits(const Execution& execution) {
  const Port& port = graph_->outputs()[ports_.logits];
  const TensorView view = execution.output(ports_.logits);
  const ir::Typespec spec{port.value.type, *view.shape};
  require_support(spec.shape.rank() >= 1 && spec.elements() > 0 && ir::is_float(spec.type),
                  port.label(), " is ", spec);
  const int64_t count = spec.shape[-1];
  logits_.resize(count * int64_t{sizeof(float)});
  const int64_t row_bytes = count * ir::byte_width(spec.type);
  const auto* last_row = static_cast<const std::byte*>(view.data) + spec.byte_size() - row_bytes;
  if (spec.type == ir::Type::kF32) {
    copy_bytes(logits_.data(), last_row, row_bytes);
  } else {
    ir::to_real({spec.type, {count}}, {}, last_row, 0, count, logits_.data<float>());
  }
  vocabulary_ = count;
}

void Decoder::run(std::span<const int64_t> tokens, bool gives_logits, RunControl& control) {
  // Between runs the working memory is back in the graph's pool, for any other generator or job.
  std::unique_ptr<Execution> execution;
  const auto give_back = [&] {
    if (execution) graph_->return_execution(std::move(execution));
    recount();
  };
  try {
    graph_->allocating([&] {
      if (!execution) execution = graph_->borrow_execution();
      feed(*execution, tokens);
      control.random_keys = {graph_->seed(), static_cast<uint64_t>(length_)};
      execution->set_profiling(false);
      if (!gives_logits && ports_.logits == 0) execution->skip_first_output();
      execution->run(control);
      if (gives_logits) take_logits(*execution);
      for (size_t cache = 0; cache < caches_.size(); ++cache) {
        if (!is_renewed(cache)) continue;
        const DecoderPorts::Cache& ports = ports_.caches[cache];
        ir::Shape wanted = ports.empty_shape;
        wanted[-2] = ports.is_of_encoder ? ir::kDynamic : length_ + std::ssize(tokens);
        const ir::Shape& given = *execution->output(ports.output).shape;
        require_support(ir::compatible(given, wanted), graph_->outputs()[ports.output].label(),
                        " has the shape ", given, ", where a cache of all the tokens would have ",
                        wanted);
        caches_[cache].make_room_for_result(*execution);
      }
    });
  } catch (...) {
    give_back();
    throw;
  }
  for (size_t cache = 0; cache < caches_.size(); ++cache) {
    if (is_renewed(cache)) caches_[cache].take_result(*execution);
  }
  length_ += std::ssize(tokens);
  give_back();
}

void Decoder::truncate(int64_t length) {
  if (length >= length_) return;
  length_ = length;
  for (size_t cache = 0; cache < caches_.size(); ++cache) {
    const DecoderPorts::Cache& ports = ports_.caches[cache];
    if (!ports.is_of_encoder) caches_[cache].truncate(ports.empty_shape.rank() - 2, length);
  }
}

void Decoder::recount() noexcept {
  int64_t bytes = logits_.capacity();
  for (const Input& input : inputs_) bytes += input.data.capacity();
  for (const StateBuffer& cache : caches_) bytes += cache.capacity();
  graph_->count_working_bytes(bytes - std::exchange(counted_bytes_, bytes));
}

}  // namespace npu::runtime
