#include "ir/ops/distinct.h"

#include <algorithm>
#include <compare>
#include <numeric>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"

namespace npu::cpu {
namespace {

// Leaves the slices' sort keys as the rows of a matrix.
void write_slice_keys(const StepContext& context, ir::Type type, const Lines& lines,
                      int64_t* keys) {
  const auto write = [&]<class T>() {
    in_order(context, lines.count() * lines.length, [&](int64_t index) {
      const int64_t slice = index / lines.count();
      keys[index] =
          sort_key(context.in<T>(0)[lines.start(index % lines.count()) + slice * lines.inner]);
    });
  };
  if (type == ir::Type::kU16 || type == ir::Type::kU32) {
    return ir::dispatch<uint16_t, uint32_t>(type, write);
  }
  dispatch_ordered(type, write);
}

// Sets each slice's leader, the first that equals it, and leaves `order` with the slices sorted.
void find_leaders(const StepContext& context, const int64_t* keys, const Lines& lines,
                  int64_t* order, int64_t* leaders) {
  const int64_t width = lines.count();
  int64_t work = 0;
  const auto compare = [&](int64_t a, int64_t b) {
    if ((work += width + 1) > 1 << 15) {
      context.check_stop();
      work = 0;
    }
    const int64_t* end = keys + (a + 1) * width;
    const auto [left, right] = std::mismatch(keys + a * width, end, keys + b * width);
    return left == end ? std::strong_ordering::equal : *left <=> *right;
  };
  std::iota(order, order + lines.length, 0);
  std::sort(order, order + lines.length, [&](int64_t a, int64_t b) {
    const auto ordering = compare(a, b);
    return std::is_eq(ordering) ? a < b : std::is_lt(ordering);
  });
  for (int64_t rank = 0; rank < lines.length; ++rank) {
    const bool follows = rank > 0 && std::is_eq(compare(order[rank - 1], order[rank]));
    leaders[order[rank]] = follows ? leaders[order[rank - 1]] : order[rank];
  }
}

Step plan_unique(const ir::Operands& operands, const Target& /*target*/) {
  const ir::Value& input = operands.in[0];
  const auto options = operands.attributes<ir::Unique>();
  const int axis = input.shape.checked_axis(options.axis);
  const Lines lines = Lines::of(input.shape, axis, axis + 1);
  const auto run = [=, type = input.type, index_type = operands.out[1].type](StepContext& context) {
    const int64_t slices = lines.length;
    auto* order = context.scratch<int64_t>();
    int64_t* leaders = order + slices;
    int64_t* group_of = leaders + slices;
    int64_t* keys = group_of + slices;
    write_slice_keys(context, type, lines, keys);
    find_leaders(context, keys, lines, order, leaders);
    int64_t groups = 0;
    in_order(context, slices, [&](int64_t slice) { groups += leaders[slice] == slice ? 1 : 0; });

    const auto vector = [&](size_t output, int64_t size) {
      return reinterpret_cast<int64_t*>(context.allocate_output(output, {ir::Type::kS64, {size}}));
    };
    int64_t* firsts = vector(0, groups);

    int64_t* sizes = vector(2, groups);
    int64_t next = 0;
    // In either order, a leader comes before the rest of its group.
    in_order(context, slices, [&](int64_t rank) {
      const int64_t slice = options.sorted ? order[rank] : rank;
      if (leaders[slice] == slice) {
        firsts[next] = slice;
        sizes[next] = 0;
        group_of[slice] = next++;
      }
      group_of[slice] = group_of[leaders[slice]];
      ++sizes[group_of[slice]];
    });
    std::byte* numbers = context.allocate_output(1, {index_type, {slices}});
    ir::dispatch<int32_t, int64_t>(index_type, [&]<class T>() {
      in_order(context, slices, [&](int64_t slice) {
        reinterpret_cast<T*>(numbers)[slice] = static_cast<T>(group_of[slice]);
      });
    });
  };
  return {.kernel = "unique_reference",
          .scratch_bytes = (3 * lines.length + input.elements()) * int64_t{sizeof(int64_t)},
          .run = run};
}

}  // namespace

KernelRows distinct_kernels() { return {{&ir::kUnique, plain<plan_unique>}}; }

}  // namespace npu::cpu
