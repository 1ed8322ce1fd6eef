#include "base/pages.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "support.h"

namespace npu::test {
namespace {

TEST_CASE("pages that are used again never serve two owners") {
  struct Held {
    char* start;
    int64_t size;
    char mark;
  };
  std::vector<Held> held;
  const auto give_up = [](const Held& pages) {
    CHECK_EQ(std::count(pages.start, pages.start + pages.size, pages.mark), pages.size);
    unmap_pages(pages.start, pages.size);
  };
  std::mt19937 random(1);
  {
    const PageReuse reuse;
    for (int step = 0; step < 600; ++step) {
      // Long spells of giving up, so that the spares overflow.
      if (!held.empty() && random() % 4 < (step / 100 % 2 == 0 ? 1U : 3U)) {
        std::swap(held[random() % held.size()], held.back());
        give_up(held.back());
        held.pop_back();
        continue;
      }
      const auto size = static_cast<int64_t>(1 + random() % 100000);
      held.push_back({static_cast<char*>(map_pages(size)), size, static_cast<char>(step)});
      std::memset(held.back().start, held.back().mark, size);
    }
    // A fresh page would hold zeros.
    constexpr int64_t kLarger = 1 << 20;
    unmap_pages(std::memset(map_pages(kLarger), 7, kLarger), kLarger);
    held.push_back({static_cast<char*>(map_pages(kLarger)), kLarger, 7});
  }
  for (const Held& pages : held) give_up(pages);
}

}  // namespace
}  // namespace npu::test
