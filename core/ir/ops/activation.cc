#include "ir/ops/activation.h"

#include "ir/real.h"

namespace npu::ir {

IntegerRange Activation::range_in(const Value& result) const {
  const IntegerRange whole = integer_range(result.type);
  return {quantize_one(min, result.scale(), result.zero_point(), whole),
          quantize_one(max, result.scale(), result.zero_point(), whole)};
}

}  // namespace npu::ir
