#include "backends/cpu/engine/kernel.h"

#include <unordered_map>

#include "ir/ops/linear.h"

namespace npu::cpu {
namespace {

class PlainKernel final : public Kernel {
 public:
  PlainKernel(StepPlanner planner, const Target& target)
      : planner_(planner), target_{target.fast, target.threads} {}
  Step plan(const ir::Operands& operands) const override { return planner_(operands, target_); }

 private:
  StepPlanner planner_;
  Target target_;
};

using Factories = std::unordered_map<const ir::Op*, KernelFactory>;

// The table is never freed: a thread may still be loading when the host exits.
const Factories& kFactories = *[] {
  auto* factories = new Factories;
#define NPU_KERNEL_FAMILY(rows) \
  for (const KernelRow& row : rows()) factories->emplace(row.op, row.make);
#include "backends/cpu/ops/registry.inc"
#undef NPU_KERNEL_FAMILY
  return factories;
}();

bool computes_in_floats(const ir::Operands& operands) {
  const ir::Node& node = *operands.node;
  if (operands.in.empty() || operands.out.empty() || !node.subgraphs.empty()) return false;
  return operands.in[ir::is_product(node) ? 1 : 0].type == ir::Type::kF32 &&
         operands.out[0].type == ir::Type::kF32;
}

}  // namespace

Step view_step(const ir::Operands& operands) {
  const int64_t bytes = operands.out[0].byte_size();
  return {.kernel = "copy",
          .kind = Step::Kind::kMove,
          .parts = {.list = {{.run_bytes = bytes}},
                    .replan = [](std::span<const Part>) { return Step{}; }},
          .run = [=](StepContext& context) {
            context.parallel(bytes, 0.1, [&](int64_t begin, int64_t end, int) {
              copy_bytes(context.out() + begin, context.in(0) + begin, end - begin);
            });
          }};
}

bool is_view(const Step& step, const ir::Operands& operands) {
  const Parts& parts = step.parts;
  return !parts.are_inputs && parts.list.size() == 1 && operands.out.size() == 1 &&
         parts.list[0].whole_stride == 0 && parts.list[0].run_bytes == operands.in[0].byte_size();
}

std::unique_ptr<Kernel> make_plain_kernel(StepPlanner planner, const Target& target) {
  return std::make_unique<PlainKernel>(planner, target);
}

std::unique_ptr<Kernel> make_kernel(const ir::Operands& operands, const Target& target) {
  const auto found = kFactories.find(operands.node->op);
  if (found == kFactories.end()) {
    fail(ErrorKind::kInternal, "the CPU engine has no kernel for ", operands.node->op->name);
  }
  Target own = target;
  if (target.reproducible != nullptr && computes_in_floats(operands))
    own.fast = target.reproducible;
  return found->second(operands, own);
}

}  // namespace npu::cpu
