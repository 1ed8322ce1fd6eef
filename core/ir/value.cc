#include "ir/value.h"

#include <cmath>
#include <utility>

#include "base/arithmetic.h"

namespace npu::ir {
namespace {

void check_quantization(const Value& value) {
  const Quantization& quantization = value.quantization;
  require(is_integer(value.type), "it is ", value.type, ", which cannot be quantized");
  require(quantization.zero_points.size() == quantization.scales.size(), "it has ",
          counted(quantization.scales.size(), "scale"), " and ",
          counted(quantization.zero_points.size(), "zero point"));
  for (const float scale : quantization.scales) {
    // Converters write 0 for a channel of weights, or a bias, that is all zeros.
    require(std::isfinite(scale) && (scale > 0 || (scale == 0 && value.data)), "its scale is ",
            scale, ", not a positive number");
  }
  const IntegerRange range = integer_range(value.type);
  for (const int32_t zero_point : quantization.zero_points) {
    require(zero_point >= range.min && zero_point <= range.max, "its zero point ", zero_point,
            " is outside ", value.type);
  }
  if (quantization.is_per_axis()) {
    require(quantization.axis >= 0 && quantization.axis < value.shape.rank() &&
                value.shape[quantization.axis] == std::ssize(quantization.scales),
            "it has ", quantization.scales.size(), " scales along axis ", quantization.axis, " of ",
            value.shape);
  }
}

}  // namespace

int64_t Typespec::byte_size() const {
  const int64_t count = elements();
  return count == kDynamic ? 0 : ceil_div(count * bit_width(type), 8);
}

std::string to_text(const Typespec& spec) { return cat(spec.type, spec.shape); }

std::optional<std::vector<int64_t>> Value::integers() const {
  if (!data) return std::nullopt;
  return dispatch<int32_t, int64_t, int8_t, uint8_t, int16_t, uint16_t, uint32_t, uint64_t>(
      type, [&]<class T>() {
        return std::vector<int64_t>(data->data<T>(), data->data<T>() + elements());
      });
}

Value make_value(Type type, const Shape& shape, Quantization quantization) {
  return {{type, shape}, {}, std::move(quantization), nullptr};
}

Value make_constant(Type type, const Shape& shape, const void* data) {
  Value value = make_value(type, shape);
  value.data = std::make_shared<Buffer>(Buffer::copy_of(data, value.byte_size()));
  return value;
}

Value make_integers(std::span<const int64_t> numbers) {
  return make_constant(Type::kS64, {std::ssize(numbers)}, numbers.data());
}

void check_value(const Value& value) {
  try {
    check_size(value.shape);
    if (value.data) {
      require(value.shape.is_fixed() && value.data->size() == value.byte_size(), "it is ", value,
              " (", value.byte_size(), " bytes), but holds ", value.data->size(), " bytes");
    }
    if (value.is_quantized()) check_quantization(value);
  } catch (const Error& error) {
    fail(error.kind(), "tensor ", quote(value.name), ": ", error.detail());
  }
}

}  // namespace npu::ir
