#pragma once

// A node's fields as numbers, whatever type and rank an exporter gave them. Errors name the field.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/memory_budget.h"
#include "formats/nir/document.h"
#include "ir/shape.h"

namespace npu::nir {

// An array of real numbers, which it borrows from the document.
class Field {
 public:
  // A missing field is an invalid model, unless it has a `fallback`, which is then a scalar.
  Field(const Entry& node, const char* name, std::optional<double> fallback = {});

  // 'its "tau"'.
  std::string label() const;
  const ir::Shape& shape() const { return shape_; }
  double operator[](int64_t index) const;

  void require_finite() const;
  CountedVector<float> floats() const;
  std::vector<int64_t> integers() const;
  // Exactly so many, of which the field may hold one for all.
  std::vector<int64_t> integers(size_t count) const;

  // Refuses a field that does not broadcast to this shape, axes of size 1 apart.
  void require_fits(const ir::Shape& shape) const;
  // A value for each cell of a shape that it fits, in row-major order.
  CountedVector<double> spread_over(const ir::Shape& shape) const;

 private:
  // With the rank of `shape`, or nothing if it does not fit.
  std::optional<ir::Shape> aligned_to(const ir::Shape& shape) const;

  const char* name_;
  const Entry* entry_;
  double fallback_ = 0;
  ir::Shape shape_;
};

// Returns the shape without its axes of size 1.
ir::Shape squeezed(const ir::Shape& shape);

}  // namespace npu::nir
