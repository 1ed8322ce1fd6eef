// Element types, CixP1.Typespec, CixP1.Tensor and descriptors.
#pragma once

#include <string>
#include <vector>

#include "term.h"

namespace nif {

// Read from a short name (:u8) or a tuple ({:u, 8}).
struct Type {
  npu_type code = NPU_TYPE_UNSPECIFIED;
};

struct Typespec {
  npu_type type = NPU_TYPE_UNSPECIFIED;
  std::vector<int64_t> shape;

  [[nodiscard]] npu_tensor view(std::span<const unsigned char> data = {}) const;
};

// Read from a CixP1.Tensor, or from a bare binary, which has no type.
struct Tensor {
  Typespec typespec;
  Binary data;

  [[nodiscard]] npu_tensor view(ErlNifEnv* env) const { return typespec.view(data.bytes(env)); }
};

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

  [[nodiscard]] npu_descriptor view() const;
};

Type read(ErlNifEnv* env, Term term, As<Type> as);
Typespec read(ErlNifEnv* env, Term term, As<Typespec> as);
Tensor read(ErlNifEnv* env, Term term, As<Tensor> as);
Descriptor read(ErlNifEnv* env, Term term, As<Descriptor> as);

Term make_typespec(ErlNifEnv* env, npu_type type, std::span<const int64_t> shape);
Term make_tensor(ErlNifEnv* env, Term data, npu_type type, std::span<const int64_t> shape);
Term make_descriptor(ErlNifEnv* env, const npu_descriptor& descriptor);

size_t byte_size(npu_type type, std::span<const int64_t> shape);

bool binary_readable_in_place(ErlNifEnv* env, Binary binary);
Term binary_copy(ErlNifEnv* env, Binary binary);

std::vector<Term> type_table(ErlNifEnv* env);
size_t typespec_byte_size(ErlNifEnv* env, const Typespec& typespec);
Term tensor_quantize(ErlNifEnv* env, const Descriptor& descriptor, Binary real);
Term tensor_dequantize(ErlNifEnv* env, const Descriptor& descriptor, Binary data, size_t count);

}  // namespace nif
