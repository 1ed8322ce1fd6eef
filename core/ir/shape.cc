#include "ir/shape.h"

#include <algorithm>

#include "base/error.h"

namespace npu::ir {
namespace {

void check_rank(int64_t rank) {
  if (rank > limits::kRank) {
    fail(ErrorKind::kLimit, "a tensor has ", rank, " dimensions, and the most allowed is ",
         limits::kRank);
  }
}

int64_t saturating_product(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

}  // namespace

Shape::Shape(std::initializer_list<int64_t> dimensions)
    : Shape(std::span(dimensions.begin(), dimensions.size())) {}

Shape::Shape(std::span<const int64_t> dimensions) {
  check_rank(static_cast<int64_t>(dimensions.size()));
  rank_ = static_cast<int>(dimensions.size());
  std::copy(dimensions.begin(), dimensions.end(), dimensions_.begin());
}

Shape Shape::dynamic(int64_t rank) {
  if (rank == kDynamic) return unranked();
  check_rank(rank);
  Shape shape;
  shape.rank_ = static_cast<int>(rank);
  shape.dimensions_.fill(kDynamic);
  return shape;
}

Shape Shape::unranked() {
  Shape shape;
  shape.rank_ = -1;
  return shape;
}

bool Shape::is_fixed() const { return has_rank() && std::find(begin(), end(), kDynamic) == end(); }

void Shape::push_back(int64_t dimension) {
  check_rank(rank_ + 1);
  dimensions_[rank_++] = dimension;
}

Shape Shape::slice(int first, int last) const {
  return Shape(std::span(begin() + first, begin() + last));
}

int64_t Shape::elements() const {
  int64_t product = 1;
  for (const int64_t dimension : *this) {
    if (dimension == kDynamic) return kDynamic;
    product = saturating_product(product, dimension);
  }
  return has_rank() ? product : kDynamic;
}

Shape Shape::strides() const {
  Shape strides = *this;
  int64_t stride = 1;
  for (int axis = rank_ - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= dimensions_[axis];
  }
  return strides;
}

int Shape::checked_axis(int64_t axis) const {
  require(axis >= -rank_ && axis < rank_, "axis ", axis, " is outside the shape ", *this);
  return static_cast<int>(axis < 0 ? axis + rank_ : axis);
}

bool Shape::operator==(const Shape& other) const {
  if (rank_ != other.rank_) return false;
  for (int axis = 0; axis < rank_; ++axis) {
    if (dimensions_[axis] != other.dimensions_[axis]) return false;
  }
  return true;
}

std::string to_text(const Shape& shape) {
  if (!shape.has_rank()) return "[...]";
  std::vector<std::string> parts;
  for (const int64_t dimension : shape)
    parts.push_back(dimension == kDynamic ? "?" : cat(dimension));
  return "[" + join(parts, ",") + "]";
}

bool compatible(const Shape& a, const Shape& b) {
  return !a.has_rank() || !b.has_rank() ||
         std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](int64_t x, int64_t y) { return compatible(x, y); });
}

Shape merge(const Shape& a, const Shape& b) {
  if (!a.has_rank()) return b;
  Shape merged = a;
  for (int axis = 0; axis < b.rank(); ++axis) merged[axis] = merge(a[axis], b[axis]);
  return merged;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  for (int axis = -1; axis >= -std::min(a.rank(), b.rank()); --axis) {
    if (a[axis] == 1 || b[axis] == 1) {
      result[axis] = a[axis] == 1 ? b[axis] : a[axis];
    } else {
      require(compatible(a[axis], b[axis]), "the shapes ", a, " and ", b, " do not broadcast");
      result[axis] = merge(a[axis], b[axis]);
    }
  }
  return result;
}

void check_size(const Shape& shape) {
  // Empty and dynamic axes count as 1, so that no product of some of the axes can overflow.
  int64_t product = 1;
  for (const int64_t dimension : shape) {
    require(dimension >= kDynamic, "the shape ", shape, " has a negative dimension");
    product = saturating_product(product, std::max<int64_t>(dimension, 1));
  }
  if (product > limits::kElements) {
    fail(ErrorKind::kLimit, "a tensor of shape ", shape, " has more than the ", limits::kElements,
         " elements allowed");
  }
}

}  // namespace npu::ir
