#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "backends/cpu/microkernels/microkernels.h"
#include "ir/ops/elementwise.h"
#include "support.h"

namespace npu::test {
namespace {

using enum ir::UnaryFunction;

// Floats of every sign and exponent, NaNs included, and those at which a function changes course.
std::vector<float> samples() {
  std::vector<float> all;
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 16381) {
    all.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (const float edge :
       {0.0F, FLT_MIN, 0.5F, 0.9F, 1.0F, 2.5F, 3.0F, 87.33654F, 88.72283F, 0x1p23F, FLT_MAX}) {
    for (const float x : {std::nextafter(edge, 0.0F), edge, std::nextafter(edge, INFINITY)}) {
      all.insert(all.end(), {x, -x});
    }
  }
  return all;
}

double ulps_between(float actual, double exact) {
  if (actual == static_cast<float>(exact) || (std::isnan(actual) && std::isnan(exact))) return 0;
  if (!std::isfinite(actual) || !std::isfinite(exact)) return INFINITY;
  return std::ldexp(std::fabs(actual - exact), 23 - std::max(std::ilogb(exact), -126));
}

struct Claim {
  ir::UnaryFunction function;
  double (*exact)(double);
  double ulps;
  // Below this argument, an error of up to `slack` passes too.
  float faded = -INFINITY;
  double slack = 0;
};

double gelu_by_tanh(double x) {
  return x / (1 + std::exp(-std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

TEST_CASE("vector functions are as accurate as their header says") {
  const Claim claims[] = {
      {kExp, [](double x) { return std::exp(x); }, 1.5},
      {kElu, [](double x) { return x < 0 ? std::expm1(x) : x; }, 2},
      {kLog, [](double x) { return std::log(x); }, 1.5},
      {kLogistic, [](double x) { return 1 / (1 + std::exp(-x)); }, 3},
      {kTanh, [](double x) { return std::tanh(x); }, 3.5},
      {kSin, [](double x) { return std::sin(x); }, 3},
      {kCos, [](double x) { return std::cos(x); }, 3},
      {kAsin, [](double x) { return std::asin(x); }, 4},
      {kAcos, [](double x) { return std::acos(x); }, 4},
      {kAtan, [](double x) { return std::atan(x); }, 4},
      {kSilu, [](double x) { return x / (1 + std::exp(-x)); }, 3, -88, 1e-36},
      {kErf, [](double x) { return std::erf(x); }, 2},
      {kGelu, [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }, 3.5, -0.25F,
       1e-7},
      {kGeluTanh, gelu_by_tanh, 3.5, -0.25F, 1e-7},
      {kHardSwish, [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }, 3},
      {kSqrt, [](double x) { return std::sqrt(x); }, 0},
      {kFloor, [](double x) { return std::floor(x); }, 0},
      {kCeil, [](double x) { return std::ceil(x); }, 0},
      {kRound, [](double x) { return std::nearbyint(x); }, 0},
  };
  const std::vector<float> xs = samples();
  std::vector<double> exact(xs.size());
  std::vector<float> ys(xs.size());
  for (const Claim& claim : claims) {
    std::transform(xs.begin(), xs.end(), exact.begin(), claim.exact);
    for (const cpu::Isa& isa : fast_isas()) {
      isa.microkernels->float_unary.choose(claim.function)(
          {std::ssize(xs), {xs.data()}, {1}, ys.data()}, ir::Unary{claim.function});
      double worst = 0;
      float worst_x = 0;
      for (size_t i = 0; i < xs.size(); ++i) {
        if (xs[i] < claim.faded && std::fabs(ys[i] - exact[i]) <= claim.slack) continue;
        if (const double error = ulps_between(ys[i], exact[i]); error > worst) {
          worst = error;
          worst_x = xs[i];
        }
      }
      INFO(cat(name_of(claim.function), " on ", isa.name, " at ", worst_x));
      CHECK_LE(worst, claim.ulps);
    }
  }
}

TEST_CASE("powers are within 0.51 ULPs, whatever their operands") {
  Random random(1);
  std::vector<float> bases = samples();
  std::vector<float> exponents;
  for (const float base : bases) {
    const auto in_range = static_cast<float>(random.real(-110, 95) / std::log(std::fabs(base)));
    exponents.push_back(random.pick({in_range, in_range, 0.0F, 1.0F, -2.0F, 0.5F, INFINITY, NAN}));
  }
  std::vector<float> powers(bases.size());
  for (const cpu::Isa& isa : fast_isas()) {
    isa.microkernels->elementwise.binary(ir::BinaryFunction::kPower, ir::Type::kF32)(
        {std::ssize(bases), {bases.data(), exponents.data()}, {1, 1}, powers.data()}, {});
    double worst = 0;
    for (size_t i = 0; i < bases.size(); ++i) {
      worst = std::max(worst, ulps_between(powers[i], std::pow(double{bases[i]}, exponents[i])));
    }
    CHECK_MESSAGE(worst <= 0.51, isa.name);
  }
}

}  // namespace
}  // namespace npu::test
