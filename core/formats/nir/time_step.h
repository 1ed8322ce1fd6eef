#pragma once

// Whether a length of step suits a node. A file stores neither the step nor its unit of time.

#include "formats/nir/fields.h"
#include "formats/nir/layers.h"

namespace npu::nir {

// For a leaky state, whose input is scaled by `gain`. Both fields fit `shape`.
void check_time_constant(const Field& tau, const Field& gain, const ir::Shape& shape,
                         const Simulation& simulation);

void check_delay(const Field& delay, const Simulation& simulation);

}  // namespace npu::nir
