#include "ir/ops/compressed.h"

#include "base/arithmetic.h"

namespace npu::ir {
namespace {

// Returns how many rows the weights have.
int64_t checked_rows(const Operands& operands) {
  const auto& compressed = operands.attributes<Compressed>();
  const Value& weights = operands.in[1];
  require(weights.shape.rank() >= 1, "its weights are a scalar");
  const int64_t rows = weights.shape[0];
  if (!weights.shape.is_fixed()) return rows;
  const int64_t blocks = ceil_div(compressed.depth, compressed.block);
  const int64_t row_bytes = blocks * compressed.block * bit_width(compressed.element) / 8;
  require(rows > 0 && weights.byte_size() % rows == 0 && weights.byte_size() / rows == row_bytes,
          "its weights are ", weights, ", and a row must have ", row_bytes, " bytes");
  for (const size_t input : {2, 3}) {
    const int64_t count = operands.in[input].elements();
    require(count == 1 || compatible(count, rows * blocks), "it has ", count,
            input == 2 ? " scales" : " zero points", " for ", rows * blocks, " blocks");
  }
  return rows;
}

void compressed_type(Operands& operands) {
  using enum Type;
  const auto [element, depth, block, quantizes_input] = operands.attributes<Compressed>();
  require_support(is_one_of(element, {kS2, kS4, kS8, kU2, kU4, kU8, kF16, kBF16, kF32}),
                  "its weights are ", element);
  for (const int64_t size : {depth, block}) {
    require(size > 0 && size <= limits::kElements, "its depth or its block size is ", size);
  }
  require_support(block % Compressed::kBlockMultiple == 0, "its block size is ", block,
                  ", and not a multiple of ", Compressed::kBlockMultiple);
  require(is_integer(element) || (!quantizes_input && !operands.in[3].is_present()), "it treats ",
          element, " weights as integers");
  if (operands.in[2].is_present()) operands.supports(2, "its scales", {kF32});
  if (operands.in[3].is_present()) {
    operands.supports(3, "its zero points", {is_signed_integer(element) ? kS8 : kU8});
  }
  // Constant weights are packed at load, and no shape rule runs while a rank is unknown.
  if (operands.in[1].data) checked_rows(operands);
  operands.gives(kF32);
}

}  // namespace

const Op kCompressedProduct{
    .name = "compressed_product",
    .min_inputs = 2,
    .max_inputs = 4,
    .type_rule =
        [](Operands& operands) {
          operands.supports(0, "its input", {Type::kF32});
          compressed_type(operands);
        },
    .shape_rule =
        [](Operands& operands) {
          const int64_t depth = operands.attributes<Compressed>().depth;
          Shape& shape = operands.out[0].shape = operands.in[0].shape;
          require(shape.rank() >= 1 && compatible(shape[-1], depth), "its input is ", shape,
                  ", and its weights have a depth of ", depth);
          shape[-1] = checked_rows(operands);
        },
};

const Op kCompressedGather{
    .name = "compressed_gather",
    .min_inputs = 2,
    .max_inputs = 4,
    .type_rule =
        [](Operands& operands) {
          operands.requires_indices(0, "its indices");
          compressed_type(operands);
        },
    .shape_rule =
        [](Operands& operands) {
          checked_rows(operands);
          operands.out[0].shape = operands.in[0].shape;
          operands.out[0].shape.push_back(operands.attributes<Compressed>().depth);
        },
};

}  // namespace npu::ir
