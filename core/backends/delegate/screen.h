#pragma once

// Teflon claims some operators that it computes wrongly or crashes on, so it is never shown them.

#include "backends/delegate/network.h"

namespace npu::delegate {

enum class Kind {
  // It is trusted to look at an operator before it claims it.
  kOther,
  kTeflon,
  // In Mesa 24.2 and 24.3 it claims by operator code alone.
  kEarlyTeflon,
};

// Says which operations are withheld and why, and gives the others the operands that Teflon
// assumes.
void screen(Network& network, Kind kind);

// Whether the tensor is safe to show. Teflon reads every one, used or not.
bool can_show(const ir::Value& value, Kind kind);

}  // namespace npu::delegate
