#include <algorithm>
#include <cstring>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/ops/movement/strided_copy.h"
#include "ir/ops/movement.h"

namespace npu::cpu {
namespace {

// A cache is a list of lines, each with `length` entries.
struct Appending {
  explicit Appending(const ir::Operands& operands) : result(operands.out[0]) {
    const ir::Shape& shape = result.shape;
    axis = shape.checked_axis(operands.attributes<ir::Concatenate>().axis);
    samples = axis > 0 ? shape[0] : 1;
    lines = shape.elements(0, axis);
    entry_bytes = shape.elements(axis + 1, shape.rank()) * ir::byte_width(operands.out[0].type);
    past = operands.in[0].shape[axis];
    added = operands.in[1].shape[axis];
    length = shape[axis];
  }

  void check_starts(const int32_t* starts) const {
    for (const int64_t start : std::span(starts, samples)) {
      if (start >= 0 && start <= past && start + added <= length) continue;
      fail(ErrorKind::kInvalidInput, "it cannot put ", counted(added, "token"), " at position ",
           start, " of a cache that goes from ", past, " to ", length);
    }
  }

  void run(StepContext& context) const {
    const auto* starts = context.in<int32_t>(2);
    if (starts != nullptr) {
      check_starts(starts);
      // The run may yet fail, so the entries that the cache has must not be written over.
      if (context.out() == context.in(0) && *std::min_element(starts, starts + samples) < past)
        context.allocate_output(0, result);
    }
    const auto line_bytes = [&](const ir::Shape* extent, int64_t dense) {
      return (extent != nullptr ? (*extent)[axis] : dense) * entry_bytes;
    };
    const int64_t from_stride = line_bytes(context.input_slot(0).extent, past);
    const int64_t to_stride = line_bytes(context.output_slot(0).extent, length);
    const bool is_in_place = context.out() == context.in(0);
    const int64_t kept = is_in_place ? past : 0;
    parallel_rows(context, lines, (length - kept) * entry_bytes, kCopyCyclesPerByte,
                  [&](int64_t line, int64_t first, int64_t end) {
                    first += kept * entry_bytes;
                    end += kept * entry_bytes;
                    const int64_t start =
                        (starts != nullptr ? starts[line / (lines / samples)] : past) * entry_bytes;
                    const int64_t new_first = std::clamp(start, first, end);
                    const int64_t new_end = std::clamp(start + added * entry_bytes, first, end);
                    std::byte* to = context.out() + line * to_stride;
                    if (!is_in_place && first < new_first) {
                      copy_bytes(to + first, context.in(0) + line * from_stride + first,
                                 new_first - first);
                    }
                    if (new_first < new_end) {
                      copy_bytes(to + new_first,
                                 context.in(1) + line * added * entry_bytes + (new_first - start),
                                 new_end - new_first);
                    }
                    if (new_end < end) std::memset(to + new_end, 0, end - new_end);
                  });
  }

  ir::Typespec result;
  int axis;
  int64_t samples;
  int64_t lines;
  int64_t entry_bytes;
  int64_t past;
  int64_t added;
  int64_t length;
};

class AppendKernel final : public Kernel {
 public:
  explicit AppendKernel(const ir::Operands& operands) {
    const ir::Shape& shape = operands.out[0].shape;
    if (shape.has_rank()) {
      growth_ = Growth{0, shape.checked_axis(operands.attributes<ir::Concatenate>().axis),
                       operands.in[2].is_present()};
    }
  }

  Step plan(const ir::Operands& operands) const override {
    return {
        .kernel = "append",
        .kind = Step::Kind::kMove,
        .run = [appending = Appending(operands)](StepContext& context) { appending.run(context); }};
  }

  bool takes_extent(size_t input, int axis) const override {
    return input == 0 && growth_ && growth_->axis == axis;
  }
  std::optional<Growth> growth(size_t /*output*/) const override { return growth_; }

 private:
  std::optional<Growth> growth_;
};

}  // namespace

KernelRows append_kernels() {
  return {
      {&ir::kAppend, [](const ir::Operands& operands, const Target&) -> std::unique_ptr<Kernel> {
         return std::make_unique<AppendKernel>(operands);
       }}};
}

}  // namespace npu::cpu
