#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/file_descriptor.h"
#include "base/memory_budget.h"

namespace npu {

// Memory that two processes can map. It has no name, so it ends with its last user.
class SharedMemory {
 public:
  SharedMemory() = default;
  // At least `size` bytes of zeros, which count against its maker's MemoryBudget.
  explicit SharedMemory(int64_t size);
  // Maps what another process made, and closes the descriptor.
  explicit SharedMemory(FileDescriptor received);

  std::byte* data() const { return memory_.get(); }
  int64_t size() const { return memory_ ? memory_.get_deleter().size : 0; }
  // For its maker to attach to a message. The mapping does not need it.
  FileDescriptor take_descriptor() { return std::move(descriptor_); }

 private:
  struct Unmap {
    int64_t size;
    void operator()(std::byte* memory) const;
  };
  void map(int descriptor, int64_t size);

  MemoryCharge charge_;
  FileDescriptor descriptor_;
  std::unique_ptr<std::byte, Unmap> memory_;
};

}  // namespace npu
