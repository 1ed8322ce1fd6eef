#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "base/limits.h"

namespace npu::ir {

// A dimension that is not known until the graph runs.
inline constexpr int64_t kDynamic = -1;

// Dimensions held inline, so that a run can copy and compare shapes without allocating.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> dimensions);
  explicit Shape(std::span<const int64_t> dimensions);
  static Shape dynamic(int64_t rank);
  static Shape unranked();

  bool has_rank() const { return rank_ >= 0; }
  // -1 if unranked.
  int rank() const { return rank_; }
  bool is_fixed() const;

  // A negative axis counts from the end.
  int64_t operator[](int axis) const { return dimensions_[axis < 0 ? axis + rank_ : axis]; }
  int64_t& operator[](int axis) { return dimensions_[axis < 0 ? axis + rank_ : axis]; }
  const int64_t* begin() const { return dimensions_.data(); }
  const int64_t* end() const { return begin() + (has_rank() ? rank_ : 0); }

  void push_back(int64_t dimension);
  // Axes [first, last).
  Shape slice(int first, int last) const;
  // The product of the dimensions, or kDynamic if one is dynamic. It saturates rather than
  // overflows.
  int64_t elements() const;
  int64_t elements(int first, int last) const { return slice(first, last).elements(); }
  // Row-major, in elements, for a fixed shape.
  Shape strides() const;

  // An axis in [-rank, rank) as one in [0, rank). Any other is an invalid model.
  int checked_axis(int64_t axis) const;

  bool operator==(const Shape& other) const;

 private:
  std::array<int64_t, limits::kRank> dimensions_{};
  int rank_ = 0;
};

// "[?,224,224,3]".
std::string to_text(const Shape& shape);

// Whether two dimensions, or shapes, may turn out equal; and then what is known of either.
constexpr bool compatible(int64_t a, int64_t b) { return a == b || a == kDynamic || b == kDynamic; }
constexpr int64_t merge(int64_t a, int64_t b) { return a == kDynamic ? b : a; }
bool compatible(const Shape& a, const Shape& b);
Shape merge(const Shape& a, const Shape& b);

// NumPy's rule. Shapes that do not broadcast are an invalid model.
Shape broadcast(const Shape& a, const Shape& b);

// Refuses negative dimensions and sizes past the limits. Every shape in a graph has passed this.
void check_size(const Shape& shape);

}  // namespace npu::ir
