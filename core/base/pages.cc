#include "base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "base/arithmetic.h"

namespace npu {
namespace {

constexpr int64_t kHugePage = 2 << 20;

thread_local PageReuse* current_page_reuse = nullptr;

int64_t in_whole_pages(int64_t size) { return round_up(size, sysconf(_SC_PAGESIZE)); }

char* map_anonymous(int64_t size, int flags) {
  if (static_cast<uint64_t>(size) > SIZE_MAX) return nullptr;
  void* memory =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<char*>(memory);
}

#ifdef __linux__
// Faulting pages in one by one would be a third of the time that a load takes.
void* map_fresh_pages(int64_t size) {
  if (size < kHugePage) return map_anonymous(size, MAP_POPULATE);

  const int64_t kept = in_whole_pages(size);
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
void* map_fresh_pages(int64_t size) { return map_anonymous(size, 0); }
#endif

}  // namespace

void* map_pages(int64_t size) {
  void* spare = current_page_reuse ? current_page_reuse->take(in_whole_pages(size)) : nullptr;
  return spare != nullptr ? spare : map_fresh_pages(size);
}

void unmap_pages(void* memory, int64_t size) {
  PageReuse::Spare spare{static_cast<char*>(memory), in_whole_pages(size)};
  current_page_reuse ? current_page_reuse->keep(spare) : spare.release();
}

void discard_pages(const void* start, int64_t size) {
  const int64_t page = in_whole_pages(1);
  const auto skipped = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(start) % page);
  if (size - skipped < page) return;
  madvise(static_cast<char*>(const_cast<void*>(start)) + skipped, (size - skipped) / page * page,
          MADV_DONTNEED);
}

PageReuse::PageReuse() : outer_(std::exchange(current_page_reuse, this)) {}

PageReuse::~PageReuse() {
  current_page_reuse = outer_;
  for (Spare& spare : spares_) spare.release();
}

bool PageReuse::is_on_this_thread() { return current_page_reuse != nullptr; }

void PageReuse::Spare::release() {
  if (size > 0) munmap(start, size);
  *this = {};
}

void* PageReuse::take(int64_t size) {
  const auto fits = std::ranges::lower_bound(spares_, size, {}, &Spare::size);
  // A large buffer is quicker to use in huge pages of its own.
  if (fits == spares_.end() || size >= kHugePage) {
    // Kept beside the fresh pages, these would add to the peak of memory.
    for (Spare& spare : spares_) spare.release();
    return nullptr;
  }
  char* taken = std::exchange(fits->start, fits->start + size);
  fits->size -= size;
  std::ranges::sort(spares_, {}, &Spare::size);
  return taken;
}

void PageReuse::keep(Spare spare) {
  spares_.front().release();
  spares_.front() = spare;
  std::ranges::sort(spares_, {}, &Spare::size);
}

}  // namespace npu
