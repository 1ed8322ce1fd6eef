#include "backends/cpu/engine/weight_cache.h"

#include <algorithm>

namespace npu::cpu {

ir::Constant WeightCache::pack(std::span<const ir::Constant> sources, Layout layout,
                               FunctionRef<Buffer()> make) {
  Sources spans;
  for (const ir::Constant& source : sources) {
    spans.insert(spans.end(), {reinterpret_cast<intptr_t>(source.data()), source.size()});
  }
  Entry& entry = entries_[{std::move(spans), std::move(layout)}];
  // Once a source has been freed, other weights may have its address.
  const auto is_freed = [](const std::weak_ptr<const void>& owner) { return owner.expired(); };
  if (!entry.packed || std::ranges::any_of(entry.owners, is_freed)) {
    entry = {make(), {}};
    bytes_ += entry.packed.size();
    for (const ir::Constant& source : sources) {
      if (source) entry.owners.emplace_back(source.owner());
    }
  }
  return entry.packed;
}

}  // namespace npu::cpu
