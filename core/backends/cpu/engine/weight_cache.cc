#include "backends/cpu/engine/weight_cache.h"

#include <utility>

namespace npu::cpu {

ir::Constant WeightCache::pack(const ir::Constant& weights, std::vector<int64_t> layout,
                               FunctionRef<Buffer()> make) {
  ir::Constant& packed = packed_[weights.owner()][std::move(layout)];
  if (!packed) {
    packed = std::make_shared<Buffer>(make());
    bytes_ += packed->size();
  }
  return packed;
}

}  // namespace npu::cpu
