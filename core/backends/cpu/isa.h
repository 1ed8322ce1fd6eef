#pragma once

#include <span>
#include <string_view>

namespace npu::cpu {

struct Microkernels;

struct Isa {
  const char* name;
  // It is null for "reference".
  const Microkernels* microkernels = nullptr;
  // The float kernels of quantized models, where a last bit could decide an integer. They give the
  // same bits on every instruction set: each sum has one order, and each multiply-add is fused, in
  // software if need be.
  const Microkernels* reproducible = nullptr;
};

// Those that both this build and this CPU have, slowest first.
std::span<const Isa> available_isas();

// `origin` says where the name came from, for the error.
const Isa& find_isa(std::string_view name, std::string_view origin);

}  // namespace npu::cpu
