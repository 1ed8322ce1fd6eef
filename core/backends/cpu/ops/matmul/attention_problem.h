#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/ops/matmul/rotation.h"

namespace npu::cpu {

// The sizes and strides of an ir::kAttention.
struct AttentionProblem {
  enum Input { kQueries, kKeys, kValues, kMask, kStarts, kCosines, kSines };

  struct KeyRange {
    int64_t first;
    int64_t end;
  };

  explicit AttentionProblem(const ir::Operands& operands);

  // Checks this run's starts, and returns the problem with the strides that a cache has in it.
  AttentionProblem in_run(const StepContext& context) const;
  // Returns the keys that a query's place lets it see.
  KeyRange keys_seen(const StepContext& context, int64_t head, int64_t row) const {
    const auto* starts = context.in<int32_t>(kStarts);
    if (starts == nullptr) return {0, length};
    const int64_t end = starts[head / (heads / result[0])] + row + 1;
    return {window > 0 ? std::max<int64_t>(end - window, 0) : 0, end};
  }
  // Copies a query, and turns it if there are tables.
  void read_query(const StepContext& context, int64_t head, int64_t row, float* to) const;
  int64_t macs() const { return heads * rows * length * (depth + width); }

  HeadMatrices queries;
  HeadMatrices keys;
  HeadMatrices values;
  HeadMatrices mask;
  HeadMatrices output;
  Rotation rotation;
  ir::Shape result;
  // These are the transposes of the keys and of the values.
  ir::Shape cache_axes[2];
  int64_t heads;
  int64_t groups;
  // Queries are rows by depth, keys length by depth, and values length by width.
  int64_t rows;
  int64_t depth;
  int64_t length;
  int64_t width;
  int64_t window;
  float scale;
  float cap;
  bool clears_nans;
};

}  // namespace npu::cpu
