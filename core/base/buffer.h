#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/memory_budget.h"

namespace npu {

// A cache line, and the widest vector.
inline constexpr int64_t kAlignment = 64;

// Aligned, uninitialized memory, which counts against the current MemoryBudget.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t size) { resize(size); }
  static Buffer zeros(int64_t size);
  static Buffer copy_of(const void* data, int64_t size);
  // Copies part of another Buffer, and gives that part's pages back to the system as it goes.
  static Buffer moved_from(const void* data, int64_t size);

  // Allocates only to grow, and then drops the contents.
  void resize(int64_t size);
  void assign(const void* data, int64_t size);

  // Not null once it has been given a size, even of zero.
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(memory_.get());
  }
  int64_t size() const { return size_; }
  int64_t capacity() const { return memory_ ? memory_.get_deleter().capacity : 0; }
  const MemoryBudget& budget() const { return charge_.budget(); }
  std::span<const std::byte> bytes() const { return {data(), static_cast<size_t>(size_)}; }

 private:
  struct Release {
    int64_t capacity;
    bool is_mapped;
    void operator()(std::byte* memory) const;
  };
  MemoryCharge charge_;
  std::unique_ptr<std::byte, Release> memory_;
  int64_t size_ = 0;
};

// memcpy, defined for null pointers when there is nothing to copy.
void copy_bytes(void* to, const void* from, int64_t size);

}  // namespace npu
