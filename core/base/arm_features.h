#pragma once

namespace npu {

// The extensions of Armv8 that every core has. None, on another architecture or an unknown system.
struct ArmFeatures {
  bool dotprod = false;
  bool i8mm = false;
};
ArmFeatures find_arm_features();

}  // namespace npu
