#include "backends/cpu/isa.h"

#include <algorithm>
#include <array>

#include "base/arm_features.h"
#include "base/error.h"

namespace npu::cpu {

// clang-format off
namespace portable { extern const Microkernels kMicrokernels; }
namespace avx2 { extern const Microkernels kMicrokernels; }
namespace avx512 { extern const Microkernels kMicrokernels; }
namespace avx512vnni { extern const Microkernels kMicrokernels; }
namespace neon { extern const Microkernels kMicrokernels; }
namespace dotprod { extern const Microkernels kMicrokernels; }
namespace i8mm { extern const Microkernels kMicrokernels; }
// clang-format on

namespace {

// The names that mean something on some CPU, as opposed to a misspelling.
constexpr std::array kKnownNames = {"reference",  "portable", "avx2",    "avx512",
                                    "avx512vnni", "neon",     "dotprod", "i8mm"};

struct Detected {
  std::array<Isa, kKnownNames.size()> isas{};
  size_t count = 0;

  void add(const char* name, const Microkernels* microkernels) {
    isas[count++] = {name, microkernels};
  }
};

Detected detect() {
  Detected detected;
  detected.add("reference", nullptr);
  detected.add("portable", &portable::kMicrokernels);
#ifdef NPU_HAS_X86_KERNELS
  __builtin_cpu_init();
  // Every CPU with these three also has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    detected.add("avx2", &avx2::kMicrokernels);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      detected.add("avx512", &avx512::kMicrokernels);
      if (__builtin_cpu_supports("avx512vnni")) {
        detected.add("avx512vnni", &avx512vnni::kMicrokernels);
      }
    }
  }
#elif defined(NPU_HAS_ARM_KERNELS)
  detected.add("neon", &neon::kMicrokernels);
  const ArmFeatures features = find_arm_features();
  if (features.dotprod) detected.add("dotprod", &dotprod::kMicrokernels);
  if (features.i8mm && features.dotprod) detected.add("i8mm", &i8mm::kMicrokernels);
#endif
  return detected;
}

}  // namespace

std::span<const Isa> available_isas() {
  static const Detected detected = detect();
  return {detected.isas.data(), detected.count};
}

const Isa& find_isa(std::string_view name, std::string_view origin) {
  std::vector<std::string> names;
  for (const Isa& isa : available_isas()) {
    if (name == isa.name) return isa;
    names.emplace_back(isa.name);
  }
  const bool is_known =
      std::find(kKnownNames.begin(), kKnownNames.end(), name) != kKnownNames.end();
  fail(is_known ? ErrorKind::kUnsupported : ErrorKind::kInvalidArgument, origin, " is ",
       quote(name), ", and the instruction sets that this build and CPU have are ", join(names));
}

}  // namespace npu::cpu
