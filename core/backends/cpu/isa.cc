#include "backends/cpu/isa.h"

#include <algorithm>
#include <array>

#ifdef NPU_HAS_X86_KERNELS
#include <cpuid.h>
#endif

#include "base/arm_features.h"
#include "base/error.h"

namespace npu::cpu {

#define NPU_DECLARE_ISA(isa)               \
  namespace isa {                          \
  extern const Microkernels kMicrokernels; \
  namespace reproducible {                 \
  extern const Microkernels kMicrokernels; \
  }                                        \
  }
NPU_DECLARE_ISA(portable)
NPU_DECLARE_ISA(software_fma)
NPU_DECLARE_ISA(avx2)
NPU_DECLARE_ISA(avxvnni)
NPU_DECLARE_ISA(avx512)
NPU_DECLARE_ISA(avx512vnni)
NPU_DECLARE_ISA(neon)
NPU_DECLARE_ISA(dotprod)
NPU_DECLARE_ISA(i8mm)
#undef NPU_DECLARE_ISA

namespace {

// The names that mean something on some CPU, as opposed to a misspelling.
constexpr std::array kKnownNames = {"reference",  "portable", "avx2",    "avxvnni", "avx512",
                                    "avx512vnni", "neon",     "dotprod", "i8mm"};

struct Detected {
  std::array<Isa, kKnownNames.size()> isas{};
  size_t count = 0;

  void add(const Isa& isa) { isas[count++] = isa; }
};

#ifdef NPU_HAS_X86_KERNELS
// Clang's __builtin_cpu_supports did not know this one before version 18.
bool has_avx_vnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 && (eax & bit_AVXVNNI) != 0;
}
#endif

Detected detect() {
  Detected detected;
  detected.add({"reference", nullptr, &software_fma::reproducible::kMicrokernels});
  detected.add({"portable", &portable::kMicrokernels, &software_fma::reproducible::kMicrokernels});
#ifdef NPU_HAS_X86_KERNELS
  __builtin_cpu_init();
  // Every CPU with these three also has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    detected.add({"avx2", &avx2::kMicrokernels, &avx2::reproducible::kMicrokernels});
    if (has_avx_vnni()) {
      detected.add({"avxvnni", &avxvnni::kMicrokernels, &avxvnni::reproducible::kMicrokernels});
    }
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      detected.add({"avx512", &avx512::kMicrokernels, &avx512::reproducible::kMicrokernels});
      if (__builtin_cpu_supports("avx512vnni")) {
        detected.add(
            {"avx512vnni", &avx512vnni::kMicrokernels, &avx512vnni::reproducible::kMicrokernels});
      }
    }
  }
#elif defined(NPU_HAS_ARM_KERNELS)
  detected.add({"neon", &neon::kMicrokernels, &neon::reproducible::kMicrokernels});
  const ArmFeatures features = find_arm_features();
  if (features.dotprod)
    detected.add({"dotprod", &dotprod::kMicrokernels, &dotprod::reproducible::kMicrokernels});
  if (features.i8mm && features.dotprod)
    detected.add({"i8mm", &i8mm::kMicrokernels, &i8mm::reproducible::kMicrokernels});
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
