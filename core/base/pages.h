#pragma once

#include <array>
#include <cstdint>

namespace npu {

// Whole pages, which may hold anything. Null if there are none.
void* map_pages(int64_t size);
void unmap_pages(void* memory, int64_t size);
// Gives the whole pages within part of a Buffer back to the system. Their contents are lost.
void discard_pages(const void* start, int64_t size);

// While it lives, pages that this thread gives up serve its next requests. A load frees about as
// much as it takes, and would else spend half its time on the system's supplying fresh pages.
class PageReuse {
 public:
  PageReuse();
  ~PageReuse();
  PageReuse(const PageReuse&) = delete;
  PageReuse& operator=(const PageReuse&) = delete;

  static bool is_on_this_thread();

 private:
  friend void* map_pages(int64_t size);
  friend void unmap_pages(void* memory, int64_t size);

  struct Spare {
    char* start = nullptr;
    int64_t size = 0;
    void release();
  };

  void* take(int64_t size);
  void keep(Spare spare);

  PageReuse* const outer_;
  // Smallest first, so the empty ones lead.
  std::array<Spare, 16> spares_;
};

}  // namespace npu
