#pragma once

// Which tensor of a .cix is which of its fallback's. The compiler need not keep their order.

#include <string>
#include <vector>

#include "runtime/load/reordered.h"
#include "runtime/port.h"

namespace npu::runtime {

// Reads the option "input_order" or "output_order", by `noun`. It names each original once.
Order given_order(const std::vector<Port>& originals, const std::vector<std::string>& names,
                  const char* noun);

// Returns each original's place among as many `ports`: by that option, or else by name, or else by
// size. It never goes by position, and asks for the option if those leave a choice.
Order match_order(const std::vector<Port>& ports, const std::vector<Port>& originals,
                  const std::vector<std::string>& names, const char* noun);

}  // namespace npu::runtime
