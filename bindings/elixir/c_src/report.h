// Plans, profiles and cost estimates.
#pragma once

#include "term.h"

namespace nif {

// Turns the report into a CixP1.Report, and releases it.
Term consume_report(ErlNifEnv* env, npu_report* report);

Term cost_estimate(ErlNifEnv* env, uint64_t operations, bool complete, double peak_tops,
                   std::optional<double> measured_seconds);

}  // namespace nif
