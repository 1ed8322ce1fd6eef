#include <utility>

#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/simd.h"
#include "backends/cpu/microkernels/simd/zip.h"

namespace npu::cpu::NPU_ISA {
namespace {

using Byte = std::byte;

// The axis is a copy, since any store of bytes might change one that is in memory.
template <class Body>
NPU_INLINE void along(CopyAxis axis, const Byte* from, Byte* to, const Body& body) {
  for (int64_t turn = 0; turn < axis.count; ++turn)
    body(from + turn * axis.from, to + turn * axis.to);
}

template <class Body>
NPU_INLINE void each_row(const Byte* from, Byte* to, const CopyBlock& block, const Body& body) {
  along(block.outer, from, to,
        [&](const Byte* plane, Byte* target) { along(block.middle, plane, target, body); });
}

// Covers [0, size) with pieces, of which the last may overlap the one before. size >= kPiece.
template <int kPiece, class Body>
NPU_INLINE void cover(int64_t size, const Body& body) {
  for (int64_t start = 0; start < size - kPiece; start += kPiece) body(start);
  body(size - kPiece);
}

template <int kPiece = kVectorBytes>
void copy_runs(const Byte* from, Byte* to, const CopyBlock& block) {
  // From here on the C library's copy repays its call.
  constexpr int64_t kLongRun = 1024;
  const int64_t run = block.run;
  if constexpr (kPiece > 1) {
    if (run < kPiece) return copy_runs<kPiece / 2>(from, to, block);
  }
  const auto each_run = [&](const auto& body) {
    each_row(from, to, block,
             [&](const Byte* row, Byte* target) { along(block.inner, row, target, body); });
  };
  if (run == kPiece) {
    each_run([](const Byte* source, Byte* target) { __builtin_memcpy(target, source, kPiece); });
  } else if (kPiece < kVectorBytes || run <= int64_t{2} * kPiece) {
    each_run([run](const Byte* source, Byte* target) {
      __builtin_memcpy(target, source, kPiece);
      __builtin_memcpy(target + run - kPiece, source + run - kPiece, kPiece);
    });
  } else if (run < kLongRun) {
    each_run([run](const Byte* source, Byte* target) {
      cover<kPiece>(run, [&](int64_t at) { __builtin_memcpy(target + at, source + at, kPiece); });
    });
  } else {
    each_run([run](const Byte* source, Byte* target) { __builtin_memcpy(target, source, run); });
  }
}

template <class T, int kCount = kVectorBytes / sizeof(T)>
void repeat_as(const Byte* from, Byte* to, const CopyBlock& block) {
  const int64_t count = block.inner.count;
  if constexpr (kCount > 1) {
    if (count < kCount) return repeat_as<T, kCount / 2>(from, to, block);
  }
  each_row(from, to, block, [count](const Byte* source, Byte* target) {
    const auto copies = splat<Vector<T, kCount>>(load<T>(source));
    cover<kCount>(count, [&](int64_t at) { store(target + at * sizeof(T), copies); });
  });
}

// Elements narrower than 32 bits cross a vector's 16-byte parts only slowly.
template <class T>
inline constexpr int kWidest = (sizeof(T) < 4 ? 16 : kVectorBytes) / sizeof(T);

template <class T, int kSide = kWidest<T>>
void transpose_squares(const Byte* from, Byte* to, const CopyBlock& block) {
  const CopyAxis rows = block.inner;
  const CopyAxis columns = block.middle;
  if constexpr (kSide < 2 || kSide * sizeof(T) < 8) {
    // The longer loop goes inside.
    const bool swaps = rows.count < columns.count;
    copy_runs<sizeof(T)>(from, to,
                         swaps ? CopyBlock{block.outer, rows, columns, block.run} : block);
  } else if (rows.count < kSide || columns.count < kSide) {
    transpose_squares<T, kSide / 2>(from, to, block);
  } else {
    using V = Vector<T, kSide>;
    along(block.outer, from, to, [&](const Byte* plane, Byte* target) {
      for (int64_t left = 0; left < columns.count; left += kSide) {
        for (int64_t top = 0; top < rows.count; top += kSide) {
          const int64_t column = min(left, columns.count - kSide);
          const int64_t row = min(top, rows.count - kSide);
          V square[kSide];
          NPU_UNROLL for (int index = 0; index < kSide; ++index) {
            square[index] = load<V>(plane + (row + index) * rows.from + column * sizeof(T));
          }
          zip_rounds<kSide>(square);
          NPU_UNROLL for (int index = 0; index < kSide; ++index) {
            store(target + (column + index) * columns.to + row * sizeof(T), square[index]);
          }
        }
      }
    });
  }
}

// Vector kPart of a transposed matrix of kRows rows, which lies in up to four vectors.
template <int kRows, int kChannels, int kPart, class V, int... kIndex>
NPU_INLINE V transposed_part(const V (&matrix)[4], std::integer_sequence<int, kIndex...> /*all*/) {
  constexpr int kCount = kCountOf<V>;
  constexpr auto kSource = [](int index) {
    const int place = kPart * kCount + index;
    return place % kRows * (kChannels * kCount / kRows) + place / kRows;
  };
  const V low = __builtin_shufflevector(matrix[0], matrix[1], kSource(kIndex) % (2 * kCount)...);
  if constexpr (kChannels == 2) return low;
  const V high = __builtin_shufflevector(matrix[2], matrix[3], kSource(kIndex) % (2 * kCount)...);
  return __builtin_shufflevector(low, high, (kSource(kIndex) / (2 * kCount) * kCount + kIndex)...);
}

// Turns a few planes into the channels of an image, or back: too narrow for squares, and common.
template <class T, int kChannels, bool kToChannels>
bool transpose_channels(const Byte* from, Byte* to, const CopyBlock& block) {
  constexpr int kCount = kWidest<T>;
  using V = Vector<T, kCount>;
  const CopyAxis channels = kToChannels ? block.inner : block.middle;
  const CopyAxis pixels = kToChannels ? block.middle : block.inner;
  const bool is_dense = (kToChannels ? pixels.to : pixels.from) == kChannels * sizeof(T);
  if (channels.count != kChannels || !is_dense || pixels.count < kCount) return false;
  const int64_t from_step = kToChannels ? channels.from : sizeof(V);
  const int64_t to_step = kToChannels ? sizeof(V) : channels.to;
  along(block.outer, from, to, [&](const Byte* plane, Byte* target) {
    for (int64_t start = 0; start < pixels.count; start += kCount) {
      const int64_t pixel = min(start, pixels.count - kCount);
      V matrix[4];
      NPU_UNROLL for (int index = 0; index < 4; ++index) {
        matrix[index] =
            load<V>(plane + pixel * pixels.from + min(index, kChannels - 1) * from_step);
      }
      [&]<int... kPart>(std::integer_sequence<int, kPart...> /*parts*/) {
        constexpr int kRows = kToChannels ? kChannels : kCount;
        constexpr std::make_integer_sequence<int, kCount> kAll;
        (store(target + pixel * pixels.to + kPart * to_step,
               transposed_part<kRows, kChannels, kPart>(matrix, kAll)),
         ...);
      }
      (std::make_integer_sequence<int, kChannels>{});
    }
  });
  return true;
}

template <class T, int... kChannels>
bool transpose_any_channels(const Byte* from, Byte* to, const CopyBlock& block) {
  return (... || (transpose_channels<T, kChannels, true>(from, to, block) ||
                  transpose_channels<T, kChannels, false>(from, to, block)));
}

void transpose(const Byte* from, Byte* to, const CopyBlock& block) {
  switch (block.run) {
    case 1:
      if (transpose_any_channels<uint8_t, 2, 3, 4>(from, to, block)) return;
      return transpose_squares<uint8_t>(from, to, block);
    case 2:
      return transpose_squares<uint16_t>(from, to, block);
    case 4:
      if (transpose_any_channels<uint32_t, 2, 3>(from, to, block)) return;
      return transpose_squares<uint32_t>(from, to, block);
    default:
      return transpose_squares<uint64_t>(from, to, block);
  }
}

void repeat(const Byte* from, Byte* to, const CopyBlock& block) {
  switch (block.run) {
    case 1:
      return repeat_as<uint8_t>(from, to, block);
    case 2:
      return repeat_as<uint16_t>(from, to, block);
    case 4:
      return repeat_as<uint32_t>(from, to, block);
    default:
      return repeat_as<uint64_t>(from, to, block);
  }
}

}  // namespace

const CopyMicrokernels copy_family{.runs = copy_runs<>, .transpose = transpose, .repeat = repeat};

}  // namespace npu::cpu::NPU_ISA
