#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/constant.h"
#include "ir/shape.h"
#include "ir/type.h"

namespace npu::ir {

struct Typespec {
  Type type = Type::kNone;
  Shape shape = Shape::unranked();

  int64_t elements() const { return shape.elements(); }
  // 0 if the shape is open.
  int64_t byte_size() const;
};

// "u8[1,224,224,3]".
std::string to_text(const Typespec& spec);

// real = (q - zero_point) * scale, with one pair for the tensor or one for each index of `axis`.
struct Quantization {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int axis = 0;

  static Quantization per_tensor(float scale, int32_t zero_point) {
    return {{scale}, {zero_point}};
  }

  bool empty() const { return scales.empty(); }
  bool is_per_axis() const { return scales.size() > 1; }
  float scale(int64_t index = 0) const { return empty() ? 1 : scales[is_per_axis() ? index : 0]; }
  int32_t zero_point(int64_t index = 0) const {
    return empty() ? 0 : zero_points[is_per_axis() ? index : 0];
  }
  bool operator==(const Quantization&) const = default;
};

// A tensor in a graph.
struct Value : Typespec {
  std::string name;
  Quantization quantization;
  // Set for a constant; while planning, also for a value that decides a shape.
  Constant data;

  bool is_present() const { return type != Type::kNone; }
  bool is_quantized() const { return !quantization.empty(); }
  float scale() const { return quantization.scale(); }
  int32_t zero_point() const { return quantization.zero_point(); }

  // The contents of an integer tensor, if they are known.
  std::optional<std::vector<int64_t>> integers() const;
};

Value make_value(Type type, const Shape& shape, Quantization quantization = {});
// Copies the data.
Value make_constant(Type type, const Shape& shape, const void* data);
// An s64 vector, as operators take for axes and sizes.
Value make_integers(std::span<const int64_t> numbers);

// Refuses a value whose shape, data and quantization disagree.
void check_value(const Value& value);

}  // namespace npu::ir
