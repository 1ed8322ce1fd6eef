#pragma once

// What the option "outputs" can name.

#include <string_view>
#include <utility>

#include "formats/nir/network.h"

namespace npu::nir {

// A node's output, or its voltage.
struct Signal {
  size_t node;
  bool is_voltage = false;

  bool operator<(const Signal& other) const {
    return std::pair(node, is_voltage) < std::pair(other.node, other.is_voltage);
  }
};

Signal find_signal(const Network& network, std::string_view name);

}  // namespace npu::nir
