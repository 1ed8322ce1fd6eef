// Descriptors, and the conversions to and from real values that they define.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensor.h"

namespace nif {

// Read from a map with a descriptor's keys, all of them optional.
struct Descriptor {
  std::string name;
  npu_type type = NPU_TYPE_UNSPECIFIED;
  std::optional<std::vector<int64_t>> shape;
  float scale = 0;
  int32_t zero_point = 0;
  bool has_raw = false;
  int32_t axis = 0;
  std::vector<float> axis_scales;
  std::vector<int32_t> axis_zero_points;
  // It lies in the term that this was read from.
  std::span<const unsigned char> vision;

  [[nodiscard]] npu_descriptor view() const;
};
Descriptor read(ErlNifEnv* env, Term term, As<Descriptor> as);

Term make_descriptor(ErlNifEnv* env, const npu_descriptor& descriptor);

Term tensor_quantize(ErlNifEnv* env, const Descriptor& descriptor, Binary real);
Term tensor_dequantize(ErlNifEnv* env, const Descriptor& descriptor, Binary data, size_t count);

}  // namespace nif
