#include "ir/ops/linear.h"

#include "backends/cpu/ops/conv/kernels.h"
#include "backends/cpu/ops/conv/problem.h"

namespace npu::cpu {
namespace {

std::unique_ptr<Kernel> make_linear(const ir::Operands& operands, const Target& target) {
  if (ir::is_wide_factor(operands.in[0].type)) return make_plain_kernel(plan_wide_products, target);
  if (target.fast == nullptr) return make_plain_kernel(plan_linear_reference, target);
  if (auto filter = make_plane_filter(operands, target)) return filter;
  if (linear_attributes(operands).has_filters_last)
    return make_plain_kernel(plan_fed_convolution, target);
  if (auto winograd = make_winograd_convolution(operands, target)) return winograd;
  if (auto depthwise = make_int8_depthwise(operands, target)) return depthwise;
  if (auto overlapped = make_overlap_add(operands, target)) return overlapped;
  if (auto packed = make_packed_convolution(operands, target)) return packed;
  const ir::Op* op = operands.node->op;
  if (op == &ir::kDepthwiseConvolution && operands.in[1].type == ir::Type::kF32) {
    return make_plain_kernel(plan_float_depthwise, target);
  }
  const bool is_product = op == &ir::kMatMul || op == &ir::kFullyConnected;
  return make_plain_kernel(is_product ? plan_products : plan_fed_convolution, target);
}

}  // namespace

KernelRows linear_kernels() {
  return {{&ir::kConvolution, make_linear},
          {&ir::kDepthwiseConvolution, make_linear},
          {&ir::kTransposedConvolution, make_linear},
          {&ir::kFullyConnected, make_linear},
          {&ir::kMatMul, make_linear}};
}

}  // namespace npu::cpu
