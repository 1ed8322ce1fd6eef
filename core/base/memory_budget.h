#pragma once

// Counts memory before it is taken. A system that overcommits grants any request, and kills the
// process once the pages are used, so a failed allocation is no limit at all.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace npu {

// A handle to a count of bytes and its limit. Copies share the count, from any thread.
class MemoryBudget {
 public:
  // The process's own, which is most of the machine's memory.
  MemoryBudget() = default;
  // A new one, or without a limit the process's.
  explicit MemoryBudget(std::optional<int64_t> limit);
  // That of this thread's innermost MemoryScope, or else the process's.
  static MemoryBudget current();

  // Fails with `limit` if there is no room.
  void take(int64_t bytes) const;
  void give_back(int64_t bytes) const noexcept;
  int64_t room() const;
  // How often take() has failed. It tells a want of room from other limits, however the error has
  // been reworded since.
  int64_t refusals() const;

  bool operator==(const MemoryBudget&) const = default;

 private:
  struct Account;
  Account& account() const noexcept;

  std::shared_ptr<Account> own_;
};

// Makes a budget current on this thread. The handle must outlive the scope.
class MemoryScope {
 public:
  explicit MemoryScope(const MemoryBudget& budget);
  explicit MemoryScope(MemoryBudget&&) = delete;
  ~MemoryScope();
  MemoryScope(const MemoryScope&) = delete;
  MemoryScope& operator=(const MemoryScope&) = delete;

 private:
  const MemoryBudget* outer_;
};

// Bytes taken from the budget that was current at the first of them, for as long as this lives.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  explicit MemoryCharge(int64_t bytes) { add(bytes); }
  ~MemoryCharge() { remove(bytes_); }
  MemoryCharge(MemoryCharge&& other) noexcept
      : budget_(std::move(other.budget_)), bytes_(std::exchange(other.bytes_, 0)) {}
  MemoryCharge& operator=(MemoryCharge&& other) noexcept;

  void add(int64_t bytes);
  void remove(int64_t bytes) noexcept;
  const MemoryBudget& budget() const { return budget_; }

 private:
  MemoryBudget budget_;
  int64_t bytes_ = 0;
};

// Counts against the budget that was current when its container was made.
template <class T>
struct CountingAllocator {
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  CountingAllocator() = default;
  // There is no move, since an allocator that has been moved from must stay as it was.
  CountingAllocator(const CountingAllocator&) = default;
  CountingAllocator& operator=(const CountingAllocator&) = default;
  template <class Other>
  CountingAllocator(const CountingAllocator<Other>& other) : budget(other.budget) {}

  T* allocate(size_t count) {
    budget.take(bytes_of(count));
    try {
      return std::allocator<T>().allocate(count);
    } catch (...) {
      budget.give_back(bytes_of(count));
      throw;
    }
  }
  void deallocate(T* items, size_t count) noexcept {
    std::allocator<T>().deallocate(items, count);
    budget.give_back(bytes_of(count));
  }
  static int64_t bytes_of(size_t count) { return static_cast<int64_t>(count) * int64_t{sizeof(T)}; }
  bool operator==(const CountingAllocator&) const = default;

  MemoryBudget budget = MemoryBudget::current();
};

// For a table whose length follows from shapes, so that a few bytes of a model can make it huge.
template <class T>
using CountedVector = std::vector<T, CountingAllocator<T>>;

}  // namespace npu
