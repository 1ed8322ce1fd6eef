#pragma once

#include "base/buffer.h"

namespace npu::noe {

// Refuses bytes that cannot be a whole .cix, on which libnoe would crash.
void check_container(const Buffer& bytes);

}  // namespace npu::noe
