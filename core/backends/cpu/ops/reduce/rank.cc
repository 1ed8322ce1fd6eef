// Operators that find where the largest or smallest elements are.

#include <algorithm>
#include <array>

#include "backends/cpu/engine/stop_watch.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "ir/ops/reduce.h"

namespace npu::cpu {
namespace {

using ir::Type;

void store_indices(const int32_t* indices, int64_t count, Type type, std::byte* output,
                   int64_t first) {
  ir::dispatch<int32_t, int64_t, int16_t>(
      type, [&]<class T>() { std::copy_n(indices, count, reinterpret_cast<T*>(output) + first); });
}

// search(input, first, count, indices) finds the indices for some of the lines.
using Search = std::function<void(const void*, int64_t, int64_t, int32_t*)>;

Step plan_search(const Lines& lines, Type index_type, double element_cycles, const Search& search) {
  return {.run = [=](StepContext& context) {
    const double cycles = element_cycles * static_cast<double>(lines.length) + 15;
    context.parallel(lines.count(), cycles, [&](int64_t first, int64_t end, int) {
      std::array<int32_t, 256> indices;
      for (; first < end; first += std::ssize(indices)) {
        const int64_t count = std::min<int64_t>(std::ssize(indices), end - first);
        search(context.in(0), first, count, indices.data());
        store_indices(indices.data(), count, index_type, context.out(), first);
      }
    });
  }};
}

template <class T>
Search reference_search(const Lines& lines, bool is_max) {
  return [=](const void* input, int64_t first, int64_t count, int32_t* indices) {
    for (int64_t line = 0; line < count; ++line) {
      const T* in = static_cast<const T*>(input) + lines.start(first + line);
      int64_t best = 0;
      for (int64_t index = 1; index < lines.length; ++index) {
        const T next = in[index * lines.inner];
        if (is_max ? next > in[best * lines.inner] : next < in[best * lines.inner]) best = index;
      }
      indices[line] = static_cast<int32_t>(best);
    }
  };
}

// The search is empty if no microkernel fits. The least element is the largest once the order is
// turned round.
Search fast_search(const Lines& lines, Type type, bool is_max, const RowMicrokernels& rows) {
  const bool is_float = type == Type::kF32;
  if (!is_float && (!ir::is_8_bit_integer(type) || lines.length > kLongestByteRow)) return nullptr;
  const float sign = is_max ? 1 : -1;
  const auto flip = static_cast<uint8_t>(sign_flip(type) ^ (is_max ? 0 : UINT8_MAX));
  return [=, &rows](const void* input, int64_t line, int64_t count, int32_t* indices) {
    const auto* floats = static_cast<const float*>(input);
    const auto* bytes = static_cast<const uint8_t*>(input);
    const auto [outer, length, inner] = lines;
    if (inner == 1) {
      return is_float ? rows.arg_max_f32(floats + line * length, count, length, sign, indices)
                      : rows.arg_max_8(bytes + line * length, count, length, flip, indices);
    }
    for (const int64_t end = line + count; line < end; line += count, indices += count) {
      count = std::min(end - line, inner - line % inner);
      if (is_float) {
        rows.column_arg_max_f32(floats + lines.start(line), count, length, inner, sign, indices);
      } else {
        rows.column_arg_max_8(bytes + lines.start(line), count, length, inner, flip, indices);
      }
    }
  };
}

template <bool kIsMax>
Step plan_arg_extreme(const ir::Operands& operands, const Target& target) {
  const int axis = ir::single_axis(operands);
  const Lines lines = Lines::of(operands.in[0].shape, axis, axis + 1);
  const Type type = operands.in[0].type;
  const Type index_type = operands.out[0].type;
  if (target.fast != nullptr) {
    if (const Search search = fast_search(lines, type, kIsMax, target.fast->rows)) {
      return named(plan_search(lines, index_type, 0.3, search), operands, target.fast);
    }
  }
  const Search search =
      dispatch_ordered(type, [&]<class T>() { return reference_search<T>(lines, kIsMax); });
  return named(plan_search(lines, index_type, 3, search), operands);
}

struct Ranked {
  int64_t key;
  int32_t index;

  bool operator<(const Ranked& other) const {
    return key != other.key ? key > other.key : index < other.index;
  }
};

// Leaves the k best in order. They gather in a buffer of 2k, which is halved whenever it fills, so
// that most elements cost one comparison with the worst that was kept. A `flip` of all ones
// turns the order round.
template <class T>
void select_top(const void* row, int64_t length, int64_t k, int64_t flip, Ranked* kept,
                StopWatch& watch) {
  const auto is_better = [&](const Ranked& a, const Ranked& b) {
    watch.spend(10);
    return a < b;
  };
  const auto* in = static_cast<const T*>(row);
  int64_t count = 0;
  int64_t bar = 0;
  for (int64_t index = 0; index < length; ++index) {
    // A plain comparison is quicker than a key, and dismisses most elements.
    if (index >= 2 * k) {
      const T worst = in[kept[k - 1].index];
      const auto may_be_better = [=](T next) {
        return !(flip == 0 ? next <= worst : next >= worst);
      };
      index = std::find_if(in + index, in + length, may_be_better) - in;
      if (index == length) break;
    }
    const int64_t key = sort_key(in[index]) ^ flip;
    if (key <= bar && index >= 2 * k) continue;
    kept[count++] = {key, static_cast<int32_t>(index)};
    if (count == 2 * k) {
      std::nth_element(kept, kept + k - 1, kept + count, is_better);
      bar = kept[k - 1].key;
      count = k;
    }
  }
  std::sort(kept, kept + count, is_better);
}

Step plan_top_k(const ir::Operands& operands, const Target& /*target*/) {
  const ir::Shape& input = operands.in[0].shape;
  const int64_t rows = input.elements(0, input.rank() - 1);
  const int64_t length = input[-1];
  const int64_t k = operands.out[0].shape[-1];
  const int64_t width = ir::byte_width(operands.in[0].type);
  const Type index_type = operands.out[1].type;
  const auto* order = std::any_cast<ir::TopK>(&operands.node->attributes);
  const int64_t flip = order != nullptr && order->smallest ? -1 : 0;
  const auto select =
      dispatch_ordered(operands.in[0].type, []<class T>() { return &select_top<T>; });
  const auto run = [=](StepContext& context) {
    const auto cycles = static_cast<double>(3 * length + 200 * k);
    parallel_watched(context, rows, cycles, [&](int64_t row, int thread_index, StopWatch& watch) {
      auto* kept = context.thread_scratch<Ranked>(thread_index);
      const std::byte* in = context.in(0) + row * length * width;
      select(in, length, k, flip, kept, watch);
      for (int64_t place = 0; place < k; ++place) {
        copy_bytes(context.out(0) + (row * k + place) * width, in + kept[place].index * width,
                   width);
        store_indices(&kept[place].index, 1, index_type, context.out(1), row * k + place);
      }
    });
  };
  return named(
      {.thread_scratch_bytes = std::min(2 * k, length) * int64_t{sizeof(Ranked)}, .run = run},
      operands);
}

Step plan_arg_reduce(const ir::Operands& operands, const Target& target) {
  return operands.attributes<ir::ArgReduce>().smallest ? plan_arg_extreme<false>(operands, target)
                                                       : plan_arg_extreme<true>(operands, target);
}

}  // namespace

KernelRows rank_kernels() {
  return {
      {&ir::kArgReduce, plain<plan_arg_reduce>},
      {&ir::kTopK, plain<plan_top_k>},
  };
}

}  // namespace npu::cpu
