#pragma once

#include <cstdint>

namespace npu {

// Memory straight from the system, which munmap gives back. Null if there is none.
void* map_pages(int64_t size);

}  // namespace npu
