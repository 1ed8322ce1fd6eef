#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "ir/value.h"

namespace npu::passes {

// Axis i of the result is axis permutation[i] of the input.
using Permutation = std::vector<int64_t>;

inline Permutation identity_permutation(size_t rank) {
  Permutation axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

inline bool is_identity(const Permutation& axes) { return std::ranges::is_sorted(axes); }

inline Permutation inverse(const Permutation& axes) {
  Permutation undone(axes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) undone[axes[axis]] = static_cast<int64_t>(axis);
  return undone;
}

// Transposing by `first` and then by `second`.
inline Permutation compose(const Permutation& first, Permutation second) {
  for (int64_t& axis : second) axis = first[axis];
  return second;
}

// From the second input of a kTranspose, unless that is not a constant permutation.
inline std::optional<Permutation> known_permutation(const ir::Value& axes) {
  std::optional<Permutation> order = axes.integers();
  if (!order || order->size() > limits::kRank) return std::nullopt;
  for (int64_t& axis : *order) axis += axis < 0 ? std::ssize(*order) : 0;
  if (!std::ranges::is_permutation(*order, identity_permutation(order->size())))
    return std::nullopt;
  return order;
}

}  // namespace npu::passes
