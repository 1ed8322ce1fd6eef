#include "base/arm_features.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace npu {

ArmFeatures find_arm_features() {
#if defined(__aarch64__) && defined(__linux__)
  // By number, since older C libraries have no names for these bits.
  return {.dotprod = (getauxval(AT_HWCAP) >> 20 & 1) != 0,
          .i8mm = (getauxval(AT_HWCAP2) >> 13 & 1) != 0};
#elif defined(__aarch64__) && defined(__APPLE__)
  const auto has = [](const char* name) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
  };
  return {has("hw.optional.arm.FEAT_DotProd"), has("hw.optional.arm.FEAT_I8MM")};
#else
  return {};
#endif
}

}  // namespace npu
