#include "backends/cpu/engine/row_step.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

// Reverses the order within each of `shares` equal shares of [0, count).
int64_t mirror_in_share(int64_t index, int64_t count, int64_t shares) {
  if (shares == 1) return count - 1 - index;
  const int64_t share = ((index + 1) * shares - 1) / count;
  return count * share / shares + count * (share + 1) / shares - 1 - index;
}

}  // namespace

bool RowStep::set_layout(const Views& layout) {
  if (!adapt(layout)) return false;
  layout_ = layout;
  return true;
}

void RowStep::rows(const Views& views, const RowRange& range, std::byte* scratch) const {
  auto [image, first, last] = range;
  if (grid_.row_length != 0) {
    first = (image * grid_.rows + first) * grid_.row_length;
    last = (image * grid_.rows + last) * grid_.row_length;
    image = 0;
  }
  prepare(scratch);
  const int64_t most = grid_.joins_bands ? last - first : grid_.band;
  for (; first < last; first += most) {
    compute(views, {image, first, std::min(most, last - first), 0, grid_.parts}, scratch);
  }
}

RowRange RowStep::input_rows(const RowRange& range) const {
  const int64_t first = std::clamp<int64_t>(window_.source(range.first, 0), 0, window_.input);
  const int64_t last = window_.source(range.last - 1, window_.kernel - 1) + 1;
  return {range.image, first, std::clamp(last, first, window_.input)};
}

int64_t RowStep::band_rows() const {
  return grid_.row_length == 0 ? grid_.band : std::max<int64_t>(grid_.band / grid_.row_length, 1);
}

double RowStep::cycles_per_row() const {
  return grid_.cycles * static_cast<double>(grid_.parts * std::max<int64_t>(grid_.row_length, 1)) /
         static_cast<double>(grid_.band);
}

Views RowStep::views_of(const ir::Node& node, std::span<const Slot> slots) const {
  Views views = layout_;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (node.inputs[index] != ir::kAbsent) views.in[index].data = slots[node.inputs[index]].data;
  }
  views.out.data = slots[node.outputs[0]].data;
  return views;
}

void RowStep::run(const StepContext& context, const Views& views) const {
  const bool is_flat = grid_.row_length != 0;
  const int64_t images = is_flat ? 1 : grid_.images;
  const int64_t length = is_flat ? grid_.images * grid_.rows * grid_.row_length : grid_.rows;
  const int64_t down = length > 0 && length <= grid_.band ? 1 : ceil_div(length, grid_.band);
  const int64_t parts = grid_.parts;
  for (int thread_index = 0; scratch_bytes_ > 0 && thread_index < context.threads();
       ++thread_index) {
    prepare(context.thread_scratch(thread_index));
  }
  context.parallel(
      images * down * parts, grid_.cycles, [&](int64_t begin, int64_t end, int thread_index) {
        std::byte* scratch = context.thread_scratch(thread_index);
        if (grid_.joins_bands) {
          const int64_t first = begin * grid_.band;
          return compute(views, {0, first, std::min(end * grid_.band, length) - first, 0, 1},
                         scratch);
        }
        if (images * down == 1) return compute(views, {0, 0, length, begin, end}, scratch);
        // Bands are counted rather than divided out: on a small image divisions took half the time.
        int64_t line = begin / parts;
        int64_t image = line / down;
        for (int64_t index = line % down; line * parts < end; ++line) {
          const int64_t first =
              grid_.band *
              (grid_.goes_backward ? mirror_in_share(index, down, context.threads()) : index);
          compute(views,
                  {image, first, std::min(grid_.band, length - first),
                   std::max<int64_t>(begin - line * parts, 0), std::min(end - line * parts, parts)},
                  scratch);
          if (++index < down) continue;
          index = 0;
          ++image;
        }
      });
}

Step whole_step(std::shared_ptr<RowStep> rows, std::string kernel, int64_t macs) {
  Step step{.kernel = std::move(kernel),
            .macs = macs,
            .thread_scratch_bytes = rows->scratch_bytes(),
            .run = [rows](StepContext& context) { rows->run(context, rows->views_in(context)); }};
  step.rows = std::move(rows);
  return step;
}

}  // namespace npu::cpu
