#pragma once

// Teflon claims some operators that it computes wrongly or crashes on, and a library says that
// it is Teflon only after it has looked at them all. So every delegate is kept from the worst.

#include <string_view>

#include "backends/delegate/network.h"

namespace npu::delegate {

enum class Trust {
  // It looks at an operator before it claims it.
  kChecksClaims,
  // It claims by operator code alone, as Teflon did in Mesa 24.2 and 24.3.
  kClaimsBlindly,
  // It has not been asked, so it is given only partitions that would suit both kinds.
  kUnknown,
};

// Says which operations are withheld and why, and gives the others the operands that Teflon
// assumes.
void screen(Network& network);

// Whether a delegate that claims blindly would claim the operation, and what it would then get
// wrong.
bool is_claimed_blindly(const Operation& operation);
// Null for nothing.
const char* blind_spot(const Network& network, const Operation& operation);

// Teflon's kernel has this name in every release.
inline constexpr std::string_view kTeflonKernel = "Teflon Delegate";
// Why any Teflon would get an operation wrong that it has claimed. Null for no reason.
const char* teflon_fault(const Network& network, const Operation& operation);

// Whether the tensor is safe to show. Teflon reads every one, used or not.
bool can_show(const ir::Value& value);

}  // namespace npu::delegate
