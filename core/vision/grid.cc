#include "vision/grid.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/arithmetic.h"

namespace npu::vision {
namespace {

// `key` orders stored elements as their real values are
// ordered, so that only one for each anchor has to be converted. The loops have no branch, and
// their fixed length lets the compiler use vectors.
template <class Stored, class ToKey>
std::vector<int32_t> best_by_key(const Output& output, const Grid& grid, int32_t first_field,
                                 int32_t end_field, const ToKey& key) {
  using Key = decltype(key(Stored{}));
  const auto key_at = [&key, bytes = output.bytes](int64_t place) {
    Stored stored;
    std::memcpy(&stored, bytes + place * sizeof stored, sizeof stored);
    return key(stored);
  };
  constexpr int64_t kBlock = 256;
  std::vector<int32_t> fields(grid.anchors, first_field);
  constexpr int64_t kRun = 16;
  if (grid.has_anchors_first && end_field >= first_field + kRun) {
    for (int64_t anchor = 0; anchor < grid.anchors; ++anchor) {
      const int64_t first = grid.place(anchor, first_field);
      const int64_t end = grid.place(anchor, end_field);
      std::array<Key, kRun> lanes;
      lanes.fill(std::numeric_limits<Key>::lowest());
      for (int64_t next = first; next < end; next += kRun) {
        const int64_t start = std::min(next, end - kRun);
#pragma GCC unroll 4
        for (int64_t lane = 0; lane < kRun; ++lane) {
          const Key score = key_at(start + lane);
          lanes[lane] = score > lanes[lane] ? score : lanes[lane];
        }
      }
      const auto fold = [&](auto half) {
        for (int lane = 0; lane < half; ++lane)
          lanes[lane] = std::max(lanes[lane], lanes[lane + half]);
      };
      // In halves, which vectors can do.
      fold(std::integral_constant<int, 8>());
      fold(std::integral_constant<int, 4>());
      const Key best = std::max(std::max(lanes[0], lanes[1]), std::max(lanes[2], lanes[3]));
      int64_t place = first;
      while (place < end && key_at(place) != best) ++place;
      if (place < end) fields[anchor] += static_cast<int32_t>(place - first);
    }
    return fields;
  }
  if (grid.has_anchors_first || grid.anchors < kBlock) {
    const int64_t step = grid.place(0, 1);
    for (int64_t anchor = 0; anchor < grid.anchors; ++anchor) {
      const int64_t first = grid.place(anchor, 0);
      Key best = std::numeric_limits<Key>::lowest();
      int32_t best_field = first_field;
      for (int32_t field = first_field; field < end_field; ++field) {
        const Key next = key_at(first + field * step);
        best_field = next > best ? field : best_field;
        best = next > best ? next : best;
      }
      fields[anchor] = best_field;
    }
    return fields;
  }
  for (int64_t next = 0; next < grid.anchors; next += kBlock) {
    const int64_t start = std::min(next, grid.anchors - kBlock);
    std::array<Key, kBlock> best;
    std::array<int32_t, kBlock> best_field;
    best.fill(std::numeric_limits<Key>::lowest());
    best_field.fill(first_field);
    for (int32_t field = first_field; field < end_field; ++field) {
      const int64_t first = grid.place(start, field);
      for (int64_t lane = 0; lane < kBlock; ++lane) {
        const Key score = key_at(first + lane);
        const Key before = best[lane];
        best_field[lane] ^= (best_field[lane] ^ field) & -int32_t{score > before};
        best[lane] = score > before ? score : before;
      }
    }
    std::ranges::copy(best_field, fields.begin() + start);
  }
  return fields;
}

}  // namespace

std::vector<int32_t> best_fields(const Output& output, const Grid& grid, int32_t first_field,
                                 int32_t end_field) {
  const auto itself = [](auto stored) { return stored; };
  switch (output.type) {
    case ir::Type::kU8:
      return best_by_key<uint8_t>(output, grid, first_field, end_field, itself);
    case ir::Type::kS8:
      return best_by_key<int8_t>(output, grid, first_field, end_field, itself);
    case ir::Type::kS16:
      return best_by_key<int16_t>(output, grid, first_field, end_field, itself);
    // Floats that are not negative are in the order of their bits. NaN is past infinity.
    case ir::Type::kF16:
      return best_by_key<int16_t>(
          output, grid, first_field, end_field,
          [](int16_t bits) -> int16_t { return bits > 0x7c00 ? int16_t{-1} : bits; });
    default:
      return best_by_key<float>(output, grid, first_field, end_field, itself);
  }
}

bool counts_cells(int64_t count, int64_t width, int64_t height) {
  for (const int64_t finest : {8, 4, 16}) {
    int64_t cells = 0;
    for (int64_t stride = finest; stride <= 64; stride *= 2) {
      cells += ceil_div(width, stride) * ceil_div(height, stride);
      if (stride >= 32 && cells == count) return true;
    }
  }
  return false;
}

std::optional<Grid> Grid::of(const ir::Shape& shape, int64_t per_cell, int64_t width,
                             int64_t height) {
  if (shape.rank() != 3 || !shape.is_fixed()) return std::nullopt;
  for (const int axis : {2, 1}) {
    if (shape[3 - axis] > kBoxFields && shape[axis] % per_cell == 0 &&
        counts_cells(shape[axis] / per_cell, width, height)) {
      return Grid{shape[axis], shape[3 - axis], axis == 1};
    }
  }
  return std::nullopt;
}

}  // namespace npu::vision
