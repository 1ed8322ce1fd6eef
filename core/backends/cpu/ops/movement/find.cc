// kNonZero searches a tensor, and so learns the size of its output only as it runs.

#include <algorithm>
#include <bit>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/engine/loops.h"

#include "ir/ops/indexing.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

using ir::Operands;
using ir::Shape;
using ir::Type;

// An element's bits, such that equal numbers have equal bits and zero has none.
uint64_t key_at(Type type, const std::byte* data, int64_t index) {
  if (type == Type::kF32) {
    return std::bit_cast<uint32_t>(reinterpret_cast<const float*>(data)[index] + 0.0F);
  }
  return ir::integer_at(type == Type::kPred ? Type::kU8 : type, data, index);
}

Step plan_non_zero(const Operands& operands, const Target& /*target*/) {
  return {
      .kernel = "non_zero", .run = [input = ir::Typespec(operands.in[0])](StepContext& context) {
        const auto is_set = [&](int64_t at) { return key_at(input.type, context.in(0), at) != 0; };
        int64_t count = 0;
        in_order(context, input.elements(), [&](int64_t at) { count += is_set(at) ? 1 : 0; });
        const int rank = input.shape.rank();
        auto* next =
            reinterpret_cast<int64_t*>(context.allocate_output(0, {Type::kS64, {count, rank}}));
        Shape place = input.shape;
        for (int axis = 0; axis < rank; ++axis) place[axis] = 0;
        in_order(context, input.elements(), [&](int64_t at) {
          if (is_set(at) && count-- > 0) next = std::copy(place.begin(), place.end(), next);
          for (int axis = rank - 1; axis >= 0 && ++place[axis] == input.shape[axis]; --axis) {
            place[axis] = 0;
          }
        });
      }};
}

}  // namespace

KernelRows find_kernels() { return {{&ir::kNonZero, plain<plan_non_zero>}}; }

}  // namespace npu::cpu
