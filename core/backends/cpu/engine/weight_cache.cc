#include "backends/cpu/engine/weight_cache.h"

#include <algorithm>
#include <cstring>

#include "base/pages.h"
#include "base/random.h"
#include "ir/ops/compressed.h"

namespace npu::cpu {
namespace {

// Returns all that decides how a node packs one of its inputs, or nothing if that is not known.
std::vector<int64_t> packing_of(const ir::Graph& graph, const ir::Node& node, size_t input) {
  const auto* compressed = std::any_cast<ir::Compressed>(&node.attributes);
  if (compressed == nullptr || !compressed->quantizes_input || input != 1) return {};
  std::vector<int64_t> packing{static_cast<int64_t>(compressed->element), compressed->depth,
                               compressed->block};
  for (const size_t operand : {1, 2, 3}) {
    if (node.input(operand) == ir::kAbsent) return {};
    const ir::Value& value = graph.values[node.inputs[operand]];
    if (!value.data) return {};
    if (operand == 3 && value.elements() == 1) break;
    packing.insert(packing.end(),
                   {reinterpret_cast<intptr_t>(value.data.data()), value.data.size()});
  }
  return packing;
}

}  // namespace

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

void WeightCache::find_expendable(const ir::Graph& graph) {
  struct Use {
    int64_t holders = 0;
    std::set<std::vector<int64_t>> packings;
  };
  std::map<std::weak_ptr<const void>, Use, std::owner_less<>> uses;
  for (const ir::Value& value : graph.values) {
    if (value.data) ++uses[value.data.owner()].holders;
  }
  const auto add = [&](ir::ValueId id, std::vector<int64_t> packing) {
    if (id != ir::kAbsent && graph.values[id].data)
      uses[graph.values[id].data.owner()].packings.insert(std::move(packing));
  };
  for (const ir::ValueId id : graph.outputs) add(id, {});
  for (const ir::Node& node : graph.nodes) {
    for (size_t input = 0; input < node.inputs.size(); ++input)
      add(node.inputs[input], packing_of(graph, node, input));
  }
  for (const auto& [owner, use] : uses) {
    const bool is_packed_once = use.packings.size() == 1 && !use.packings.begin()->empty();
    if (is_packed_once && owner.use_count() == use.holders) expendable_.insert(owner);
  }
}

void WeightCache::done_with(const ir::Constant& part) const {
  if (expendable_.contains(part.owner())) discard_pages(part.data(), part.size());
}

void WeightCache::count(const ir::Constant& kept) {
  if (kept && counted_.insert(kept.data()).second) bytes_ += kept.size();
}

}  // namespace npu::cpu
