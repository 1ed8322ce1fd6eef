#pragma once

#include <cstdint>
#include <span>

namespace npu::cpu {

// Memory that is needed from one step to another, both included.
struct Block {
  int64_t bytes = 0;
  size_t first_step = 0;
  size_t last_step = 0;
  int64_t offset = 0;
};

// Gives each block an aligned offset, so that no two overlap while both are alive. Returns the
// arena's size.
int64_t lay_out_arena(std::span<Block> blocks);

}  // namespace npu::cpu
