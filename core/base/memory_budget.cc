#include "base/memory_budget.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <string>

#include "base/cgroup.h"
#include "base/error.h"

namespace npu {
namespace {

thread_local const MemoryBudget* budget_in_scope = nullptr;

// A file that is absent, or that says "max", sets no limit.
int64_t bytes_allowed_by(const std::string& path) {
  int64_t bytes = 0;
  std::ifstream(path) >> bytes;
  return bytes > 0 ? bytes : INT64_MAX;
}

int64_t usable_memory() {
  const int64_t pages = sysconf(_SC_PHYS_PAGES);
  int64_t bytes = pages > 0 ? pages * sysconf(_SC_PAGESIZE) : INT64_MAX;
  for (const std::string& folder : cgroup_folders("memory")) {
    bytes = std::min({bytes, bytes_allowed_by(folder + "/memory.limit_in_bytes"),
                      bytes_allowed_by(folder + "/memory.max")});
  }
  return bytes;
}

}  // namespace

struct MemoryBudget::Account {
  // The process's is found on first use. Threads that race find the same, and a fork finds no lock.
  int64_t limit() {
    if (known_limit == 0) known_limit = usable_memory() / 4 * 3;
    return known_limit;
  }

  std::atomic<int64_t> known_limit{0};
  std::atomic<int64_t> used{0};
  std::atomic<int64_t> refusals{0};
};

MemoryBudget::MemoryBudget(std::optional<int64_t> limit) {
  if (!limit) return;
  own_ = std::make_shared<Account>();
  own_->known_limit = *limit;
}

MemoryBudget MemoryBudget::current() {
  return budget_in_scope == nullptr ? MemoryBudget() : *budget_in_scope;
}

MemoryBudget::Account& MemoryBudget::account() const noexcept {
  static constinit Account shared;
  return own_ ? *own_ : shared;
}

void MemoryBudget::take(int64_t bytes) const {
  Account& mine = account();
  const int64_t limit = mine.limit();
  int64_t used = mine.used;
  do {
    if (bytes > limit - used) {
      ++mine.refusals;
      fail(ErrorKind::kLimit, bytes, " more bytes are needed with ", used, " in use, and ",
           own_ ? "the option \"memory_limit\" allows "
                : "the default \"memory_limit\", three quarters of the memory, allows ",
           limit);
    }
  } while (!mine.used.compare_exchange_weak(used, used + bytes));
}

void MemoryBudget::give_back(int64_t bytes) const noexcept { account().used -= bytes; }

int64_t MemoryBudget::room() const { return account().limit() - account().used; }

int64_t MemoryBudget::refusals() const { return account().refusals; }

MemoryScope::MemoryScope(const MemoryBudget& budget)
    : outer_(std::exchange(budget_in_scope, &budget)) {}

MemoryScope::~MemoryScope() { budget_in_scope = outer_; }

MemoryCharge& MemoryCharge::operator=(MemoryCharge&& other) noexcept {
  MemoryCharge taken(std::move(other));
  std::swap(budget_, taken.budget_);
  std::swap(bytes_, taken.bytes_);
  return *this;
}

void MemoryCharge::add(int64_t bytes) {
  if (bytes_ == 0) budget_ = MemoryBudget::current();
  budget_.take(bytes);
  bytes_ += bytes;
}

void MemoryCharge::remove(int64_t bytes) noexcept {
  if (bytes == 0) return;
  budget_.give_back(bytes);
  bytes_ -= bytes;
}

}  // namespace npu
