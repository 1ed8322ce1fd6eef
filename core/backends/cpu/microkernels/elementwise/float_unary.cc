#include "backends/cpu/microkernels/elementwise/strip.h"
#include "backends/cpu/microkernels/microkernels.h"
#include "backends/cpu/microkernels/simd/vector_math.h"
#include "ir/ops/elementwise.h"

namespace npu::cpu::NPU_ISA {
namespace {

template <F32 (*kFunction)(F32)>
void unary(const Strip& strip, const ir::Unary& /*unary*/) {
  map_vectors<float>(strip, [](F32 x) NPU_INLINE_LAMBDA { return kFunction(x); });
}

NPU_INLINE F32 negate(F32 x) { return -x; }
NPU_INLINE F32 square(F32 x) { return x * x; }
NPU_INLINE F32 rsqrt(F32 x) { return 1 / sqrt(x); }
// Zero and NaN are their own signs.
NPU_INLINE F32 sign(F32 x) { return abs(x) > 0 ? with_sign_of(x, splat<F32>(1.0F)) : x + 0.0F; }

NPU_INLINE F32 softplus(F32 x) {
  const F32 falling = exp_nonpositive(-abs(x));
  const F32 sum = falling + 1;
  // The second term makes up for what the sum lost in rounding.
  return (x > 0 ? x : F32{}) + (log(sum) + (falling - (sum - 1)) / sum);
}

void clamp_floats(const Strip& strip, const ir::Unary& unary) {
  const auto low = splat<F32>(unary.bounds.min);
  const auto high = splat<F32>(unary.bounds.max);
  map_vectors<float>(strip, [=](F32 x) { return clamp(x, low, high); });
}

void leaky_relu(const Strip& strip, const ir::Unary& unary) {
  map_vectors<float>(strip, [alpha = unary.alpha](F32 x) { return x > 0 ? x : x * alpha; });
}

void elu(const Strip& strip, const ir::Unary& unary) {
  map_vectors<float>(strip, [alpha = unary.alpha](F32 x) {
    return x < 0 ? alpha * expm1_nonpositive(-abs(x)) : x;
  });
}

FloatUnaryMicrokernels::Unary choose_float_unary(ir::Unary::Function function) {
  using enum ir::UnaryFunction;
  // clang-format off
  switch (function) {
    case kClamp: return clamp_floats;
    case kAbs: return unary<abs>;
    case kNegate: return unary<negate>;
    case kSign: return unary<sign>;
    case kSquare: return unary<square>;
    case kSqrt: return unary<sqrt>;
    case kRsqrt: return unary<rsqrt>;
    case kExp: return unary<exp>;
    case kLog: return unary<log>;
    case kSin: return unary<sinusoid<false>>;
    case kCos: return unary<sinusoid<true>>;
    case kAsin: return unary<asin>;
    case kAcos: return unary<acos>;
    case kAtan: return unary<atan>;
    case kTanh: return unary<tanh>;
    case kErf: return unary<erf>;
    case kLogistic: return unary<logistic<exp_nonpositive>>;
    case kHardSwish: return unary<hard_swish>;
    case kLeakyRelu: return leaky_relu;
    case kElu: return elu;
    case kGelu: return unary<gelu>;
    case kGeluTanh: return unary<gelu_tanh>;
    case kSilu: return unary<silu>;
    case kSoftplus: return unary<softplus>;
    case kFloor: return unary<floor>;
    case kCeil: return unary<ceil>;
    case kRound: return unary<round_to_even>;
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace

const FloatUnaryMicrokernels float_unary_family{choose_float_unary};

}  // namespace npu::cpu::NPU_ISA
