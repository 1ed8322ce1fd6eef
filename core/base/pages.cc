#include "base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>

#include "base/arithmetic.h"

namespace npu {
namespace {

char* map_anonymous(int64_t size, int flags) {
  if (static_cast<uint64_t>(size) > SIZE_MAX) return nullptr;
  void* memory =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<char*>(memory);
}

}  // namespace

#ifdef __linux__
// Faulting pages in one by one would be a third of the time that a load takes.
void* map_pages(int64_t size) {
  constexpr int64_t kHugePage = 2 << 20;
  if (size < kHugePage) return map_anonymous(size, MAP_POPULATE);

  const int64_t kept = round_up(size, sysconf(_SC_PAGESIZE));
  char* wider = map_anonymous(kept + kHugePage, 0);
  if (wider == nullptr) return nullptr;
  const auto skipped = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(wider) % kHugePage);
  if (skipped > 0) munmap(wider, skipped);
  munmap(wider + skipped + kept, kHugePage - skipped);
  // Only a wish, which a system without huge pages refuses.
  madvise(wider + skipped, kept, MADV_HUGEPAGE);
  return wider + skipped;
}
#else
void* map_pages(int64_t size) { return map_anonymous(size, 0); }
#endif

}  // namespace npu
