#include "formats/nir/fields.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "ir/real.h"

namespace npu::nir {

Field::Field(const Entry& node, const char* name, std::optional<double> fallback)
    : name_(name), entry_(node.find(name)) {
  if (entry_ == nullptr) {
    require(fallback.has_value(), "it lacks ", label());
    fallback_ = *fallback;
    return;
  }
  require(entry_->kind == Entry::Kind::kArray && ir::has_real_values(entry_->type), label(), " is ",
          *entry_, ", not real numbers");
  shape_ = ir::Shape(entry_->shape);
  ir::check_size(shape_);
}

std::string Field::label() const { return cat("its ", quote(name_)); }

double Field::operator[](int64_t index) const {
  if (entry_ == nullptr) return fallback_;
  const Buffer& data = entry_->data;
  switch (entry_->type) {
    case ir::Type::kF32:
      return data.data<float>()[index];
    case ir::Type::kF64:
      return data.data<double>()[index];
    case ir::Type::kF16:
      return ir::decode_float(ir::Type::kF16, data.data<uint16_t>()[index]);
    case ir::Type::kPred:
      return data.data<uint8_t>()[index] != 0 ? 1 : 0;
    case ir::Type::kU64:
      return static_cast<double>(data.data<uint64_t>()[index]);
    default:
      return static_cast<double>(ir::integer_at(entry_->type, data.data(), index));
  }
}

void Field::require_finite() const {
  for (int64_t index = 0, count = shape_.elements(); index < count; ++index) {
    const double value = (*this)[index];
    if (std::abs(value) <= std::numeric_limits<float>::max()) continue;
    fail(ErrorKind::kInvalidModel, label(), " holds ", value, ", which is not a finite float32");
  }
}

CountedVector<float> Field::floats() const {
  CountedVector<float> values(shape_.elements());
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    values[index] = static_cast<float>((*this)[index]);
  }
  return values;
}

std::vector<int64_t> Field::integers() const {
  std::vector<int64_t> values(shape_.elements());
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    const double value = (*this)[index];
    require(value == std::floor(value) && std::abs(value) <= INT32_MAX, label(), " holds ", value,
            ", not a whole number of 32 bits");
    values[index] = static_cast<int64_t>(value);
  }
  return values;
}

std::vector<int64_t> Field::integers(size_t count) const {
  std::vector<int64_t> values = integers();
  require(values.size() == count || values.size() == 1, label(), " has ",
          counted(values.size(), "number"), ", not ", count);
  const int64_t first = values[0];
  values.resize(count, first);
  return values;
}

std::optional<ir::Shape> Field::aligned_to(const ir::Shape& shape) const {
  if (squeezed(shape_) == squeezed(shape)) return shape;
  ir::Shape aligned = shape;
  for (int axis = -1; axis >= -std::max(shape.rank(), shape_.rank()); --axis) {
    const int64_t own = -axis <= shape_.rank() ? shape_[axis] : 1;
    const bool is_shared = -axis <= shape.rank();
    if (own != 1 && (!is_shared || own != shape[axis])) return std::nullopt;
    if (is_shared) aligned[axis] = own;
  }
  return aligned;
}

void Field::require_fits(const ir::Shape& shape) const {
  require(aligned_to(shape).has_value(), label(), " has the shape ", shape_,
          ", which does not fit ", shape);
}

CountedVector<double> Field::spread_over(const ir::Shape& shape) const {
  const ir::Shape own = aligned_to(shape).value();
  const ir::Shape strides = own.strides();
  CountedVector<double> values(shape.elements());
  for (int64_t cell = 0; cell < std::ssize(values); ++cell) {
    int64_t index = 0;
    int64_t rest = cell;
    for (int axis = shape.rank() - 1; axis >= 0; rest /= shape[axis--]) {
      if (own[axis] != 1) index += rest % shape[axis] * strides[axis];
    }
    values[cell] = (*this)[index];
  }
  return values;
}

ir::Shape squeezed(const ir::Shape& shape) {
  ir::Shape result;
  for (const int64_t size : shape) {
    if (size != 1) result.push_back(size);
  }
  return result;
}

}  // namespace npu::nir
