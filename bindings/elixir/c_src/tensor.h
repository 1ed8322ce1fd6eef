// Element types, CixP1.Typespec and CixP1.Tensor.
#pragma once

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

Type read(ErlNifEnv* env, Term term, As<Type> as);
Typespec read(ErlNifEnv* env, Term term, As<Typespec> as);
Tensor read(ErlNifEnv* env, Term term, As<Tensor> as);
// nil is -1.
int64_t read_dimension(ErlNifEnv* env, Term term);

Term make_tensor(ErlNifEnv* env, Term data, npu_type type, std::span<const int64_t> shape);
// An output of a run as the caller asked for it: `data` alone, or as a CixP1.Tensor.
Term make_output(ErlNifEnv* env, Term data, const npu_tensor& output, bool as_tensor);

size_t byte_size(npu_type type, std::span<const int64_t> shape);

bool binary_readable_in_place(ErlNifEnv* env, Binary binary);
bool binary_same_memory(ErlNifEnv* env, Binary first, Binary second);
Term binary_copy(ErlNifEnv* env, Binary binary);

std::vector<Term> type_table(ErlNifEnv* env);
size_t typespec_byte_size(ErlNifEnv* env, const Typespec& typespec);

}  // namespace nif
