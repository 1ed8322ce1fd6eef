#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/microkernels/copy.h"

namespace npu::cpu {

// With its source, this much of a target stays in the first-level cache.
inline constexpr int64_t kCopyTileBytes = 16 << 10;
inline constexpr double kCopyCyclesPerByte = 0.15;

// Most rows that indices pick are one element, too short for a call to the C library.
inline void copy_row(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes == 1) {
    *to = *from;
  } else {
    std::memcpy(to, from, bytes);
  }
}

// Nested loops that copy elements. Starts and strides count elements, and the loops may come in any
// order. A source stride may be zero or negative; no target element is written twice.
struct Copy {
  // As `input`, this stands for one element: a real zero of the first output.
  static constexpr int kZero = -1;

  std::vector<CopyAxis> axes;
  int64_t from = 0;
  int64_t to = 0;
  int input = 0;
  int output = 0;
};

// Returns the same copy, from its target back to its source.
Copy inverse(Copy copy);

// The loops over a box of cells.
std::vector<CopyAxis> box_axes(const ir::Shape& box, const ir::Shape& from_strides,
                               const ir::Shape& to_strides);

// A copy with its loops merged, and cut into tiles that threads may take in any order.
class TiledCopy {
 public:
  TiledCopy(std::vector<CopyAxis> axes, int64_t width, int64_t tile_bytes, const Target& target);

  int64_t tiles() const { return tiles_; }
  void run(const std::byte* from, std::byte* to, int64_t first_tile, int64_t end_tile) const;

 private:
  struct Loop : CopyAxis {
    int64_t tile = 1;
    int64_t tiles = 1;
  };

  // They go from the inside out: the bytes of a run, the three loops of a block, and any others.
  std::vector<Loop> loops_;
  int64_t tiles_ = 1;
  CopyFunction function_;
};

// A step whose outputs are made by these copies.
Step copy_step(const ir::Operands& operands, const Target& target, std::vector<Copy> copies);

}  // namespace npu::cpu
