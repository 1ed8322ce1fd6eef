#include "formats/nir/time_step.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace npu::nir {
namespace {

// Each step multiplies a state by 1 - dt/tau, which from here on no longer shrinks it.
constexpr double kUnstableRate = 2;
// A time that was one step before an exporter rounded it to float32 still counts as one.
constexpr double kRounding = 1e-3;
// No exporter means this in seconds, as it is 10,000 default steps. Counted in steps or in
// milliseconds, it is about the least that a time can be.
constexpr double kLeastTimeInSteps = 1;

constexpr const char* kInStepsAdvice =
    "1 if the file counts time in steps, or the length of a step in the file's unit";

[[noreturn]] void ask_for_dt(const Field& field, double time, const Simulation& simulation,
                             const char* misfit, const char* advice) {
  fail(ErrorKind::kInvalidArgument, field.label(), " holds ", time, ", which is ", misfit,
       " the default step of ", simulation.dt, "; give the option \"dt\": ", advice);
}

// Most cells decide, since training leaves a few with hardly any leak. snnTorch multiplies the gain
// by tau/dt, so a cell whose input still passes at full strength was exported for this step.
void refuse_other_units(const Field& tau, const Field& gain, const ir::Shape& shape,
                        const Simulation& simulation) {
  const bool is_uniform = tau.shape().elements() == 1 && gain.shape().elements() == 1;
  const CountedVector<double> times = tau.spread_over(is_uniform ? ir::Shape{1} : shape);
  const CountedVector<double> gains = gain.spread_over(is_uniform ? ir::Shape{1} : shape);
  size_t silent = 0;
  double example = 0;
  for (size_t cell = 0; cell < times.size(); ++cell) {
    const double time = std::abs(times[cell]);
    if (std::isfinite(time) && time >= kLeastTimeInSteps &&
        2 * std::abs(gains[cell]) * simulation.dt < time) {
      if (silent++ == 0) example = times[cell];
    }
  }
  if (2 * silent >= times.size()) {
    ask_for_dt(tau, example, simulation, "far too long for", kInStepsAdvice);
  }
}

}  // namespace

void check_time_constant(const Field& tau, const Field& gain, const ir::Shape& shape,
                         const Simulation& simulation) {
  double shortest = INFINITY;
  for (int64_t index = 0; index < tau.shape().elements(); ++index) {
    const double time = tau[index];
    require(time != 0 && !std::isnan(time), tau.label(), " holds ", time,
            ", by which dt cannot be divided");
    if (std::abs(time) < std::abs(shortest)) shortest = time;
  }
  const double rate = simulation.dt / std::abs(shortest);
  if (!simulation.is_dt_given) {
    if (rate > 1 + kRounding) {
      ask_for_dt(tau, shortest, simulation, "shorter than", "the step that the model was made for");
    }
    refuse_other_units(tau, gain, shape, simulation);
  } else if (rate >= kUnstableRate * (1 - 1e-6)) {
    fail(ErrorKind::kInvalidArgument, tau.label(), " holds ", shortest,
         ", so with dt = ", simulation.dt, " it is unstable; dt must be less than twice that");
  }
}

void check_delay(const Field& delay, const Simulation& simulation) {
  if (simulation.is_dt_given) return;
  double longest = 0;
  for (int64_t index = 0; index < delay.shape().elements(); ++index) {
    if (std::isfinite(delay[index])) longest = std::max(longest, delay[index]);
  }
  if (longest >= kLeastTimeInSteps) {
    ask_for_dt(delay, longest, simulation, "far too long for", kInStepsAdvice);
  }
  if (longest > 0 && longest * (1 + kRounding) < simulation.dt) {
    ask_for_dt(delay, longest, simulation, "shorter than", "the step that the model was made for");
  }
}

}  // namespace npu::nir
