#include "ir/ops/fourier.h"

#include <bit>

namespace npu::ir {
namespace {

void fourier_type(Operands& operands) {
  operands.supports(0, "its input", {Type::kF32});
  operands.requires_indices(1, "its lengths");
  operands.gives(Type::kC64);
}

void fourier_shape(Operands& operands) {
  Shape shape = operands.in[0].shape;
  require(shape.rank() >= 2, "its input must have at least 2 dimensions, got ", shape);
  require(compatible(operands.in[1].shape, {2}), "its lengths must be rows and columns, got ",
          operands.in[1].shape);
  shape[-2] = shape[-1] = kOpen;
  if (const auto lengths = operands.in[1].integers()) {
    for (const int64_t length : *lengths) {
      require(length >= 1 && length <= limits::kWindow, "its lengths are ", *lengths,
              ", not between 1 and ", limits::kWindow);
      require_support(std::has_single_bit(static_cast<uint64_t>(length)), "its lengths are ",
                      *lengths, ", not powers of 2");
    }
    shape[-2] = lengths->front();
    shape[-1] = lengths->back() / 2 + 1;
  }
  operands.out[0].shape = shape;
}

}  // namespace

const Op kRealFourier{
    .name = "real_fourier",
    .min_inputs = 2,
    .planned_inputs = input_mask({1}),
    .type_rule = fourier_type,
    .shape_rule = fourier_shape,
};

}  // namespace npu::ir
