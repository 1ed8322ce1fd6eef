#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "base/system.h"

namespace npu::runtime {

// Idle objects that are costly to make. The last one in is the first out, while it is still cached.
template <class T>
class Pool {
 public:
  Pool() { idle_.reserve(kMost); }

  // Null if there is none.
  std::unique_ptr<T> take() {
    const std::lock_guard lock(bookkeeping_mutex());
    if (idle_.empty()) return nullptr;
    std::unique_ptr<T> object = std::move(idle_.back());
    idle_.pop_back();
    return object;
  }

  // Frees it if the pool is full.
  void give(std::unique_ptr<T> object) noexcept {
    const std::lock_guard lock(bookkeeping_mutex());
    if (object && idle_.size() < kMost) idle_.push_back(std::move(object));
  }

  void clear() {
    for (size_t count = 0; count < kMost && take();) ++count;
  }

  int64_t working_bytes() const {
    const std::lock_guard lock(bookkeeping_mutex());
    int64_t bytes = 0;
    for (const auto& object : idle_) bytes += object->working_bytes();
    return bytes;
  }

 private:
  static constexpr size_t kMost = 16;
  std::vector<std::unique_ptr<T>> idle_;
};

}  // namespace npu::runtime
