#include "ir/ops/sample.h"

namespace npu::ir {
namespace {

void require_cells_to_sample(const Shape& input) {
  require(input.elements(1, input.rank() - 1) != 0, "its input ", input, " has no cells to sample");
}

void sample_grid_type(Operands& operands) {
  operands.supports(0, "its input", {Type::kF32});
  operands.supports(1, "its grid", {Type::kF32});
  operands.gives(Type::kF32);
}

void sample_grid_shape(Operands& operands) {
  const Shape& input = operands.in[0].shape;
  require(input.rank() >= 3, "its input must have at least 3 dimensions, got ", input);
  require_support(input.rank() <= 5, "it samples in ", input.rank() - 2, " dimensions");
  require_cells_to_sample(input);
  Shape grid = Shape::dynamic(input.rank());
  grid[0] = input[0];
  grid[-1] = input.rank() - 2;
  require(compatible(operands.in[1].shape, grid), "its grid must have the shape ", grid, ", got ",
          operands.in[1].shape);
  operands.out[0].shape = merge(operands.in[1].shape, grid);
  operands.out[0].shape[-1] = input[-1];
}

void align_regions_type(Operands& operands) {
  operands.supports(0, "its input", {Type::kF32});
  operands.supports(1, "its regions", {Type::kF32});
  operands.supports(2, "its batch indices", {Type::kS64});
  const auto& align = operands.attributes<AlignRegions>();
  require(align.rows >= 1 && align.columns >= 1, "its output is ", align.rows, " by ",
          align.columns);
  require(align.samples >= 0 && align.samples <= 1024, "its sampling ratio is ", align.samples,
          ", not between 0 and 1024");
  operands.gives(Type::kF32);
}

void align_regions_shape(Operands& operands) {
  operands.requires_rank(0, "its input", 4);
  require_cells_to_sample(operands.in[0].shape);
  const Shape& regions = operands.in[1].shape;
  const Shape& samples = operands.in[2].shape;
  require(samples.rank() == 1 && compatible(regions, {samples[0], 4}),
          "its regions and batch indices must be [n,4] and [n], got ", regions, " and ", samples);
  const auto& align = operands.attributes<AlignRegions>();
  operands.out[0].shape = {merge(regions[0], samples[0]), align.rows, align.columns,
                           operands.in[0].shape[3]};
}

}  // namespace

const Op kSampleGrid{
    .name = "sample_grid",
    .min_inputs = 2,
    .type_rule = sample_grid_type,
    .shape_rule = sample_grid_shape,
};

const Op kAlignRegions{
    .name = "align_regions",
    .min_inputs = 3,
    .type_rule = align_regions_type,
    .shape_rule = align_regions_shape,
};

}  // namespace npu::ir
