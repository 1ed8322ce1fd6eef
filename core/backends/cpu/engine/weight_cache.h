#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "ir/graph.h"

namespace npu::cpu {

// Lets nodes that share weights, as the steps of an unrolled recurrence do, share one packed copy.
// So do those whose weights are merely equal, as when each branch of an If has transposed them.
class WeightCache {
 public:
  // A layout is a name, such as a microkernel's, and every number that the packing depends on.
  using Layout = std::pair<std::string, std::vector<int64_t>>;

  // Returns `sources` in that layout, and calls `make` only if no node has asked for them before.
  ir::Constant pack(std::span<const ir::Constant> sources, Layout layout,
                    FunctionRef<Buffer()> make);
  ir::Constant pack(const ir::Constant& source, Layout layout, FunctionRef<Buffer()> make) {
    return pack({&source, 1}, std::move(layout), make);
  }
  // Finds the weights that are read only to be packed, once. Call it before making any kernel.
  void find_expendable(const ir::Graph& graph);
  // For `make`, once it has read a part of a source. A decoder's output layer may be half of its
  // file, and is then never held twice.
  void done_with(const ir::Constant& part) const;
  // Adds a constant that stays as it is, unless another subgraph has.
  void count(const ir::Constant& kept);
  int64_t bytes() const { return bytes_; }

 private:
  // The address and the size of each source.
  using Sources = std::vector<int64_t>;
  struct Entry {
    ir::Constant packed;
    // These are weak, so that the sources can be freed as loading goes on.
    std::vector<std::weak_ptr<const void>> owners;
  };

  ir::Constant share(Buffer packed);

  std::map<std::pair<Sources, Layout>, Entry> entries_;
  // The key is a hash of a few of the bytes.
  std::unordered_map<uint64_t, ir::Constant> by_sample_;
  std::unordered_set<const std::byte*> counted_;
  std::set<std::weak_ptr<const void>, std::owner_less<>> expendable_;
  int64_t bytes_ = 0;
};

}  // namespace npu::cpu
