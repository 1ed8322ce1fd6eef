#include "backends/cpu/engine/chain.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

// The buffers of one thread leave room for weights in a board's second-level cache.
constexpr int64_t kMostBufferBytes = 256 << 10;
// A shorter strip would not repay the calls.
constexpr double kLeastStripCycles = 8e3;
// A stop request is seen between strips.
constexpr double kMostStripCycles = 1e6;
// With fewer, one thread would be left to finish alone.
constexpr int64_t kLeastStripsPerThread = 4;

}  // namespace

// A thread's scratch memory opens with the rows that each of its buffers holds.
struct alignas(kAlignment) Chain::Held {
  std::array<RowRange, kMostLinks> rows;
};

Chain::Chain(std::vector<Link> links) {
  for (Link& link : links) members_.push_back({std::move(link)});
  // A strip gives every link whole bands, as far as their sizes allow.
  int64_t stride = 1;
  double row_cycles = 0;
  for (size_t index = members_.size(); index-- > 0;) {
    const RowStep& step = *members_[index].rows;
    strip_rows_ = round_up(std::max(strip_rows_, ceil_div(step.band_rows(), stride)),
                           members_.back().rows->band_rows());
    row_cycles += step.cycles_per_row() * static_cast<double>(stride);
    stride *= step.window().stride;
  }
  const RowStep& last = *members_.back().rows;
  strip_rows_ *= 1 + static_cast<int64_t>(kLeastStripCycles /
                                          (1 + row_cycles * static_cast<double>(strip_rows_)));
  strips_ = ceil_div(last.window().output, strip_rows_);
  strip_cycles_ = row_cycles * static_cast<double>(strip_rows_);

  thread_bytes_ = sizeof(Held);
  int64_t rows = strip_rows_;
  for (size_t index = members_.size(); index-- > 0;) {
    Member& member = members_[index];
    const int64_t buffer = index + 1 < members_.size()
                               ? round_up(rows * member.rows->layout().out.row_stride, kAlignment)
                               : 0;
    member.buffer_offset = thread_bytes_;
    thread_bytes_ += buffer;
    buffer_bytes_ += buffer;
    rows = std::min(member.rows->window().span(rows), member.rows->window().input);
  }
  // The links take turns, so they share one scratch memory.
  scratch_offset_ = thread_bytes_;
  for (const Member& member : members_)
    thread_bytes_ = std::max(thread_bytes_, scratch_offset_ + member.rows->scratch_bytes());
}

bool Chain::pays(int threads) const {
  return buffer_bytes_ <= kMostBufferBytes && strip_cycles_ <= kMostStripCycles &&
         strips_ >= kLeastStripsPerThread &&
         strips_ * members_.back().rows->images() >= kLeastStripsPerThread * threads;
}

void Chain::run(const StepContext& context, std::span<double> seconds) const {
  std::array<Views, kMostLinks> views;
  for (size_t index = 0; index < members_.size(); ++index)
    views[index] = members_[index].rows->views_of(*members_[index].node, context.slots());
  for (int thread_index = 0; thread_index < context.threads(); ++thread_index)
    context.thread_scratch<Held>(thread_index)->rows.fill({-1, 0, 0});
  const RowStep& last = *members_.back().rows;
  context.parallel(
      last.images() * strips_, strip_cycles_, [&](int64_t begin, int64_t end, int thread_index) {
        for (int64_t item = begin; item < end; ++item) {
          const int64_t first = item % strips_ * strip_rows_;
          run_strip(views,
                    {item / strips_, first, std::min(first + strip_rows_, last.window().output)},
                    *context.thread_scratch<Held>(thread_index),
                    thread_index == 0 ? seconds : std::span<double>{});
        }
      });
}

void Chain::run_strip(std::span<const Views> all_views, RowRange strip, Held& held,
                      std::span<double> seconds) const {
  auto* memory = reinterpret_cast<std::byte*>(&held);
  // Going backward tells which rows each link must add to those that its buffer still holds.
  std::array<RowRange, kMostLinks> missing;
  missing[members_.size() - 1] = strip;
  for (size_t index = members_.size() - 1; index-- > 0;) {
    const RowRange& next = missing[index + 1];
    RowRange& present = held.rows[index];
    missing[index] = {strip.image, 0, 0};
    if (next.first == next.last) continue;
    const RowRange needed = members_[index + 1].rows->input_rows(next);
    missing[index] = needed;
    if (present.image == needed.image && present.first <= needed.first &&
        needed.first < present.last) {
      missing[index].first = std::min(present.last, needed.last);
      const int64_t row_bytes = members_[index].rows->layout().out.row_stride;
      std::byte* buffer = memory + members_[index].buffer_offset;
      std::memmove(buffer, buffer + (needed.first - present.first) * row_bytes,
                   (missing[index].first - needed.first) * row_bytes);
    }
    present = needed;
  }

  // A buffer is seen as the whole batch, of which it holds only these rows.
  const auto aim_at_buffer = [&](View& view, size_t index) {
    view.data = memory + members_[index].buffer_offset;
    view.first_row = strip.image * members_[index].rows->window().output + held.rows[index].first;
  };
  for (size_t index = 0; index < members_.size(); ++index) {
    if (missing[index].first == missing[index].last) continue;
    const Member& member = members_[index];
    Views views = all_views[index];
    for (size_t input = 0; index > 0 && input < member.node->inputs.size(); ++input) {
      if (member.node->inputs[input] == members_[index - 1].node->outputs[0])
        aim_at_buffer(views.in[input], index - 1);
    }
    if (index + 1 < members_.size()) aim_at_buffer(views.out, index);
    const Clock::time_point start = seconds.empty() ? Clock::time_point{} : Clock::now();
    member.rows->rows(views, missing[index], memory + scratch_offset_);
    if (!seconds.empty())
      seconds[index] += std::chrono::duration<double>(Clock::now() - start).count();
  }
}

}  // namespace npu::cpu
