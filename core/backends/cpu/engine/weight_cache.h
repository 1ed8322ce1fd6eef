#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "base/function_ref.h"
#include "ir/value.h"

namespace npu::cpu {

// Lets nodes that share weights, as the steps of an unrolled recurrence do, share one packed copy.
class WeightCache {
 public:
  // `layout` holds every number that the packing depends on.
  ir::Constant pack(const ir::Constant& weights, std::vector<int64_t> layout,
                    FunctionRef<Buffer()> make);
  int64_t bytes() const { return bytes_; }

 private:
  // Weak, so that the originals can be freed as loading goes on.
  using Source = std::weak_ptr<const void>;
  std::map<Source, std::map<std::vector<int64_t>, ir::Constant>, std::owner_less<>> packed_;
  int64_t bytes_ = 0;
};

}  // namespace npu::cpu
