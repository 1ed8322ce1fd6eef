#include "ir/ops/fourier.h"

#include <bit>

#include "ir/check.h"
#include "ir/ops/reduce.h"

namespace npu::ir {
namespace {

void image_spectrum_shape(Operands& operands) {
  Shape shape = operands.in[0].shape;
  require(shape.rank() >= 2, "its input must have at least 2 dimensions, got ", shape);
  require(compatible(operands.in[1].shape, {2}), "its lengths must be rows and columns, got ",
          operands.in[1].shape);
  shape[-2] = shape[-1] = kDynamic;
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

void fourier_type(Operands& operands) {
  const auto& fourier = operands.attributes<Fourier>();
  if (fourier.of_images) {
    require_inputs(*operands.node, 2, 2);
    require(fourier.one_sided && !fourier.inverse,
            "its transform of images is not forward and one-sided");
  }
  operands.supports(0, "its input", {Type::kF32});
  if (operands.in[1].is_present()) operands.requires_indices(1, "its length");
  operands.gives(fourier.of_images ? Type::kC64 : Type::kF32);
}

void fourier_shape(Operands& operands) {
  const auto& fourier = operands.attributes<Fourier>();
  if (fourier.of_images) return image_spectrum_shape(operands);
  Shape shape = operands.in[0].shape;
  require(shape.rank() >= 2 && (compatible(shape[-1], 1) || shape[-1] == 2),
          "its input must end in an axis of 1 for real numbers or 2 for complex ones, got ", shape);
  require(!fourier.one_sided || fourier.inverse || compatible(shape[-1], 1),
          "it is one-sided, and its input is complex");
  if (operands.in[1].is_present()) requires_one_number(operands.in[1], "its length");
  const int64_t length = fourier_length(operands);
  const bool halves = fourier.one_sided && !fourier.inverse && length != kDynamic;
  shape[-2] = halves ? length / 2 + 1 : length;
  shape[-1] = fourier.one_sided && fourier.inverse ? 1 : 2;
  operands.out[0].shape = shape;
}

}  // namespace

int64_t fourier_length(const Operands& operands) {
  const auto& fourier = operands.attributes<Fourier>();
  int64_t length = operands.in[0].shape[-2];
  if (operands.in[1].is_present()) {
    const auto given = operands.in[1].integers();
    if (!given) return kDynamic;
    length = given->back();
  } else if (length == kDynamic) {
    return kDynamic;
  } else if (fourier.one_sided && fourier.inverse) {
    length = 2 * (length - 1);
  }
  require(length >= 1 && length <= limits::kWindow, "its length is ", length,
          ", not between 1 and ", limits::kWindow);
  return length;
}

const Op kFourier{
    .name = "fourier",
    .max_inputs = 2,
    .planned_inputs = input_mask({1}),
    .type_rule = fourier_type,
    .shape_rule = fourier_shape,
};

}  // namespace npu::ir
