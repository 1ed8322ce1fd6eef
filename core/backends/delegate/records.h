#pragma once

// How a graph that a delegate shares with the CPU appears in schedules and profiles.

#include "backends/delegate/host.h"

namespace npu::delegate {

// A partition is one step.
StepRecord record_partition(const Network& network, const Piece& piece,
                            const Host::Partition& partition);

// Each stage has an arena of its own; they are reported as if laid end to end.
void append_schedule(Schedule& whole, Schedule part);

}  // namespace npu::delegate
