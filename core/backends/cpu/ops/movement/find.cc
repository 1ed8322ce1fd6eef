// kNonZero searches a tensor, and so learns the size of its output only as it runs.

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/engine/loops.h"

#include "ir/ops/indexing.h"
#include "ir/real.h"

namespace npu::cpu {
namespace {

using ir::Operands;
using ir::Shape;
using ir::Type;

bool is_nonzero(Type type, const std::byte* data, int64_t index) {
  if (type == Type::kPred) return data[index] != std::byte{0};
  if (type == Type::kF32) return reinterpret_cast<const float*>(data)[index] != 0;
  return ir::integer_at(type, data, index) != 0;
}

Step plan_non_zero(const Operands& operands, const Target& /*target*/) {
  return {.kernel = "non_zero",
          .run = [input = ir::Typespec(operands.in[0])](StepContext& context) {
            const auto is_set = [type = input.type, data = context.in(0)](int64_t at) {
              return is_nonzero(type, data, at);
            };
            int64_t count = 0;
            in_order(context, input.elements(), [&](int64_t at) { count += is_set(at) ? 1 : 0; });
            const int rank = input.shape.rank();
            auto* next =
                reinterpret_cast<int64_t*>(context.allocate_output(0, {Type::kS64, {count, rank}}));
            Shape place = input.shape;
            for (int axis = 0; axis < rank; ++axis) place[axis] = 0;
            in_order(context, input.elements(), [&](int64_t at) {
              // Each place is written, and only those that are set are kept, which spares a branch.
              if (count == 0) return;
              for (int axis = 0; axis < rank; ++axis) next[axis] = place[axis];
              const int64_t kept = is_set(at) ? 1 : 0;
              next += kept * rank;
              count -= kept;
              for (int axis = rank - 1; axis >= 0 && ++place[axis] == input.shape[axis]; --axis) {
                place[axis] = 0;
              }
            });
          }};
}

}  // namespace

KernelRows find_kernels() { return {{&ir::kNonZero, plain<plan_non_zero>}}; }

}  // namespace npu::cpu
