#include "backends/cpu/engine/weight_cache.h"

#include <algorithm>
#include <cstring>

#include "base/random.h"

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
    entry = {share(make()), {}};
    for (const ir::Constant& source : sources) {
      if (source) entry.owners.emplace_back(source.owner());
    }
  }
  return entry.packed;
}

ir::Constant WeightCache::share(Buffer packed) {
  constexpr int64_t kSamples = 256;
  const int64_t size = packed.size();
  uint64_t hash = size;
  for (int64_t at = 0; at < size; at += (size / kSamples) | 1)
    hash = random_bits(hash, packed.data<uint8_t>()[at]);
  ir::Constant& known = by_sample_[hash];
  if (!known || known.size() != size || std::memcmp(known.data(), packed.data(), size) != 0) {
    known = std::move(packed);
    bytes_ += size;
  }
  return known;
}

void WeightCache::count(const ir::Constant& kept) {
  if (kept && counted_.insert(kept.data()).second) bytes_ += kept.size();
}

}  // namespace npu::cpu
