// Gathers and scatters. Every index is checked, and turned into a row's number, before data moves.

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "backends/cpu/engine/loops.h"
#include "backends/cpu/ops/elementwise/real_functions.h"
#include "backends/cpu/ops/movement/strided_copy.h"
#include "base/arithmetic.h"
#include "ir/ops/indexing.h"

namespace npu::cpu {
namespace {

using ir::Operands;
using ir::Shape;
using ir::Type;

// Indices into neighbouring axes of a tensor, which are input 1 of the step.
struct Places {
  static constexpr int32_t kSkipped = -1;

  Type type;
  int64_t count;
  Shape axes;
  bool wraps_negative = false;
  bool skips_negative = false;
  // For ir::AlongAxis, where a row is one element: the indices' shape, the tensor's strides, and
  // the axis on which an index stands in for its own position.
  Shape grid;
  Shape strides;
  int along = 0;

  int64_t scratch_bytes() const { return count * int64_t{sizeof(int32_t)}; }

  // Checks every index, and leaves each place in scratch memory as the number of a row.
  const int32_t* resolve(const StepContext& context) const {
    auto* rows = context.scratch<int32_t>();
    ir::dispatch<int32_t, int64_t, int16_t>(type, [&]<class T>() {
      const T* indices = context.in<T>(1);
      if (grid.rank() > 0) return resolve_elements(context, indices, rows);
      if (axes.rank() == 1 && copy_if_inside(context, indices, rows)) return;
      in_order(context, count,
               [&](int64_t place) { rows[place] = row_of(indices + place * axes.rank()); });
    });
    return rows;
  }

  // Most indices lie on one axis, and within it.
  template <class T>
  bool copy_if_inside(const StepContext& context, const T* indices, int32_t* rows) const {
    constexpr int64_t kPiece = 1 << 16;
    const int64_t last = axes[0] - 1;
    int64_t signs = 0;
    for (int64_t first = 0; first < count && signs >= 0; first += kPiece) {
      if (first > 0) context.check_stop();
      const int64_t end = std::min(first + kPiece, count);
#pragma GCC unroll 4
      for (int64_t place = first; place < end; ++place) {
        const int64_t index = indices[place];
        signs |= index | static_cast<int64_t>(last - static_cast<uint64_t>(index));
        rows[place] = static_cast<int32_t>(index);
      }
    }
    return signs >= 0;
  }

  template <class T>
  void resolve_elements(const StepContext& context, const T* indices, int32_t* rows) const {
    std::array<int64_t, limits::kRank> position{};
    Shape steps = strides;
    steps[along] = 0;
    int64_t start = 0;
    in_order(context, count, [&](int64_t place) {
      rows[place] = static_cast<int32_t>(start + row_of(indices + place) * strides[along]);
      for (int axis = grid.rank() - 1; axis >= 0; --axis) {
        start += steps[axis];
        if (++position[axis] < grid[axis]) break;
        start -= steps[axis] * grid[axis];
        position[axis] = 0;
      }
    });
  }

  template <class T>
  int32_t row_of(const T* indices) const {
    int64_t row = 0;
    for (const int64_t size : axes) {
      const int64_t index = *indices++;
      if (index < 0 && skips_negative) return kSkipped;
      if (index < (wraps_negative ? -size : 0) || index >= size) {
        fail(ErrorKind::kInvalidInput, "index ", index, " is outside an axis of size ", size);
      }
      row = row * size + (index < 0 ? index + size : index);
    }
    return static_cast<int32_t>(row);
  }
};

Places places_in_first_input(const Operands& operands, int batch_axes, bool wraps_negative) {
  const Shape& places = operands.in[1].shape;
  return {operands.in[1].type, places.elements(0, places.rank() - 1),
          operands.in[0].shape.slice(batch_axes, batch_axes + static_cast<int>(places[-1])),
          wraps_negative};
}

Places places_along_axis(const Operands& operands) {
  const Shape& input = operands.in[0].shape;
  const ir::Value& indices = operands.in[1];
  const int axis = input.checked_axis(operands.attributes<ir::AlongAxis>().axis);
  return {.type = indices.type,
          .count = indices.elements(),
          .axes = {input[axis]},
          .wraps_negative = true,
          .grid = indices.shape,
          .strides = input.strides(),
          .along = axis};
}

// The input is [batches, tables, rows, bytes], and the output [batches, tables, picks, bytes].
Step gather_step(const Places& places, int64_t batches, int64_t tables, const ir::Value& output) {
  const int64_t picks = places.count / std::max<int64_t>(batches, 1);
  const int64_t bytes = output.byte_size() / std::max<int64_t>(batches * tables * picks, 1);
  const int64_t table_bytes = places.axes.elements() * bytes;
  return {
      .kernel = "gather",
      .kind = Step::Kind::kMove,
      .scratch_bytes = places.scratch_bytes(),
      .run =
          [=](StepContext& context) {
            const int32_t* rows = places.resolve(context);
            const std::byte* input = context.in(0);
            std::byte* result = context.out();
            if (bytes > kCopyTileBytes) {
              parallel_rows(context, batches * tables * picks, bytes, kCopyCyclesPerByte,
                            [&](int64_t row, int64_t first, int64_t end) {
                              const int64_t table = row / picks;
                              const int64_t source = rows[table / tables * picks + row % picks];
                              std::memcpy(result + row * bytes + first,
                                          input + table * table_bytes + source * bytes + first,
                                          end - first);
                            });
              return;
            }
            parallel_rows(context, batches * tables, picks,
                          2 + kCopyCyclesPerByte * static_cast<double>(bytes),
                          [&, size = bytes](int64_t table, int64_t first, int64_t end) {
                            const int32_t* picked = rows + table / tables * picks;
                            const std::byte* from = input + table * table_bytes;
                            std::byte* to = result + table * picks * size;
                            for (int64_t pick = first; pick < end; ++pick) {
                              copy_row(to + pick * size, from + picked[pick] * size, size);
                            }
                          });
          },
  };
}

Step plan_gather(const Operands& operands, const Target& /*target*/) {
  const Shape& input = operands.in[0].shape;
  const ir::Value& indices = operands.in[1];
  const auto gather = operands.attributes<ir::Gather>().resolved(input, indices.shape);
  const auto axis = static_cast<int>(gather.axis);
  const auto batch = static_cast<int>(gather.batch_axes);
  return gather_step({indices.type, indices.elements(), {input[axis]}, gather.wraps_negative},
                     input.elements(0, batch), input.elements(batch, axis), operands.out[0]);
}

Step plan_gather_places(const Operands& operands, const Target& /*target*/) {
  const auto gather = operands.attributes_or_default<ir::GatherPlaces>();
  const auto batch = static_cast<int>(gather.batch_axes);
  return gather_step(places_in_first_input(operands, batch, gather.wraps_negative),
                     operands.in[0].shape.elements(0, batch), 1, operands.out[0]);
}

Step plan_gather_elements(const Operands& operands, const Target& /*target*/) {
  return gather_step(places_along_axis(operands), 1, 1, operands.out[0]);
}

template <class T>
T combined(ir::Combine combine, T old, T update) {
  // Integers wrap round.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (combine) {
    case ir::Combine::kAdd:
      return static_cast<T>(static_cast<Wide>(old) + static_cast<Wide>(update));
    case ir::Combine::kMultiply:
      return static_cast<T>(static_cast<Wide>(old) * static_cast<Wide>(update));
    case ir::Combine::kMaximum:
      return maximum(old, update);
    default:
      return minimum(old, update);
  }
}

// An element of any type, for copying.
template <size_t kBytes>
using Cell = std::array<std::byte, kBytes>;

// Updates rows of `length` elements, in order. A scalar serves for all the updates.
template <class T, bool kReplaces>
void update_rows(const StepContext& context, ir::Combine combine, std::span<const int32_t> rows,
                 int64_t length, bool is_scalar) {
  T* output = context.out<T>();
  const T* updates = context.in<T>(2);
  const auto update = [&](T& cell, int64_t at) {
    const T next = updates[is_scalar ? 0 : at];
    if constexpr (kReplaces) {
      cell = next;
    } else {
      cell = combined(combine, cell, next);
    }
  };
  if (kReplaces && length == 1 && !is_scalar) {
    return in_order(context, std::ssize(rows), [=, places = rows.data()](int64_t place) {
      if (places[place] != Places::kSkipped) [[likely]]
        output[places[place]] = updates[place];
    });
  }
  if (length == 1) {
    return in_order(context, std::ssize(rows), [&](int64_t place) {
      if (rows[place] != Places::kSkipped) update(output[rows[place]], place);
    });
  }
  constexpr int64_t kPiece = 64;
  const int64_t pieces = ceil_div(length, kPiece);
  in_order(context, std::ssize(rows) * pieces, [&](int64_t index) {
    const int64_t place = pieces == 1 ? index : index / pieces;
    const int64_t first = (index - place * pieces) * kPiece;
    const int64_t end = std::min(first + kPiece, length);
    if (rows[place] == Places::kSkipped) return;
    T* row = output + rows[place] * length;
    if (kReplaces && !is_scalar) {
      std::copy(updates + place * length + first, updates + place * length + end, row + first);
      return;
    }
    for (int64_t cell = first; cell < end; ++cell) update(row[cell], place * length + cell);
  });
}

using RowUpdate = decltype(&update_rows<uint8_t, true>);

RowUpdate row_update(ir::Combine combine, Type type) {
  if (combine != ir::Combine::kReplace) {
    return ir::dispatch<float, double, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t,
                        int64_t, uint64_t>(type == Type::kPred ? Type::kU8 : type,
                                           []<class T>() { return &update_rows<T, false>; });
  }
  const int64_t width = ir::byte_width(type);
  return width == 1   ? update_rows<Cell<1>, true>
         : width == 2 ? update_rows<Cell<2>, true>
         : width == 4 ? update_rows<Cell<4>, true>
         : width == 8 ? update_rows<Cell<8>, true>
                      : update_rows<Cell<16>, true>;
}

Step scatter_step(const Operands& operands, const Places& places, int64_t row_elements,
                  ir::Combine combine) {
  const ir::Value& output = operands.out[0];
  // The sum of predicates is whether any is true.
  if (output.type == Type::kPred && combine == ir::Combine::kAdd) combine = ir::Combine::kMaximum;
  const RowUpdate update = row_update(combine, output.type);
  const bool is_scalar = operands.in[2].shape.rank() == 0;

  Step step = view_step(operands);
  step.kernel = "scatter";
  step.parts = {};
  step.scratch_bytes = places.scratch_bytes();
  step.run = [=, copy = std::move(step.run)](StepContext& context) {
    const int32_t* rows = places.resolve(context);
    copy(context);
    update(context, combine, {rows, static_cast<size_t>(places.count)}, row_elements, is_scalar);
  };
  return step;
}

Step plan_scatter(const Operands& operands, const Target& /*target*/) {
  const Shape& shape = operands.out[0].shape;
  const auto& scatter = operands.attributes<ir::Scatter>();
  Places places = places_in_first_input(operands, 0, scatter.wraps_negative);
  places.skips_negative = scatter.skips_negative;
  return scatter_step(operands, places, shape.elements(places.axes.rank(), shape.rank()),
                      scatter.combine);
}

Step plan_scatter_elements(const Operands& operands, const Target& /*target*/) {
  return scatter_step(operands, places_along_axis(operands), 1,
                      operands.attributes<ir::AlongAxis>().combine);
}

}  // namespace

KernelRows gather_kernels() {
  return {
      {&ir::kGather, plain<plan_gather>},
      {&ir::kGatherPlaces, plain<plan_gather_places>},
      {&ir::kScatter, plain<plan_scatter>},
      {&ir::kGatherElements, plain<plan_gather_elements>},
      {&ir::kScatterElements, plain<plan_scatter_elements>},
  };
}

}  // namespace npu::cpu
