// One-call matrix products.
#pragma once

#include "context.h"
#include "tensor.h"

namespace nif {

// Read from its name as an atom.
struct Unit {
  const char* name;
  decltype(&npu_compute_gemm) compute;
};
Unit read(ErlNifEnv* env, Term term, As<Unit> as);

Term compute_run(ErlNifEnv* env, Context* context, Unit unit, const Tensor& a, const Tensor& b);
uint64_t compute_operations(ErlNifEnv* env, Unit unit, const Typespec& a, const Typespec& b);

}  // namespace nif
