#include "compute.h"

#include <array>

namespace nif {
namespace {

constexpr std::array kUnits{
    Unit{"gemm", npu_compute_gemm},
    Unit{"batched_gemm", npu_compute_batched_gemm},
    Unit{"conv1x1", npu_compute_conv1x1},
};

npu_compute_info describe_result(Unit unit, const npu_tensor& a, const npu_tensor& b) {
  npu_compute_info info = NPU_INIT(npu_compute_info);
  check(npu_compute_describe(unit.name, &a, &b, &info));
  return info;
}

}  // namespace

Unit read(ErlNifEnv* env, Term term, As<Unit> /*as*/) {
  for (const Unit& unit : kUnits) {
    if (is_atom(env, term, unit.name)) return unit;
  }
  throw BadTerm(env, term, ":gemm, :batched_gemm or :conv1x1");
}

Term compute_run(ErlNifEnv* env, Context* context, Unit unit, const Tensor& a, const Tensor& b) {
  const npu_tensor left = a.view(env);
  const npu_tensor right = b.view(env);
  const npu_compute_info info = describe_result(unit, left, right);
  Buffer result(info.size);
  check(unit.compute(context->get().get(), &left, &right, result.data(), result.size()));
  return make_tensor(env, result.into_term(env), info.type, std::span(info.shape).first(info.rank));
}

uint64_t compute_operations(ErlNifEnv* /*env*/, Unit unit, const Typespec& a, const Typespec& b) {
  return describe_result(unit, a.view(), b.view()).operations;
}

}  // namespace nif
