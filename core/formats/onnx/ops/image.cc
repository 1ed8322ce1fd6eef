#include <algorithm>

#include "formats/onnx/choice.h"
#include "formats/onnx/layers.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/window.h"
#include "ir/ops/detection.h"
#include "ir/ops/indexing.h"
#include "ir/ops/sample.h"
#include "ir/ops/slice.h"

namespace npu::onnx {
namespace {

void import_grid_sample(NodeReader& reader) {
  using Outside = ir::SampleGrid::Outside;
  const ir::SampleGrid sample{read_choice<ir::Filter>(reader, "mode",
                                                      {{"linear", ir::Filter::kLinear},
                                                       {"bilinear", ir::Filter::kLinear},
                                                       {"nearest", ir::Filter::kNearest},
                                                       {"cubic", ir::Filter::kCubic},
                                                       {"bicubic", ir::Filter::kCubic}}),
                              read_choice<Outside>(reader, "padding_mode",
                                                   {{"zeros", Outside::kZero},
                                                    {"border", Outside::kEdge},
                                                    {"reflection", Outside::kMirror}}),
                              reader.get_flag("align_corners")};
  const int rank = reader.rank(reader.input(reader.shape(reader.input(0)).has_rank() ? 0 : 1));
  const Id x = reader.channels_last(reader.input(0), rank);
  reader.give(
      reader.channels_first(reader.compute(ir::kSampleGrid, {x, reader.input(1)}, sample), rank));
}

// Where each tap of a window lies along one axis, without its offset: [positions, taps].
Id tap_places(Emitter& emit, Id positions, const ir::Slide& slide, int64_t taps) {
  const Id starts = emit.minus(emit.times(emit.count_up(positions), emit.integer(slide.stride)),
                               emit.integer(slide.pad_before));
  return emit.cast(
      emit.plus(emit.expand_dimensions(starts, {1}),
                emit.times(emit.count_up(emit.integer(taps)), emit.integer(slide.dilation))),
      Type::kF32);
}

// The taps of each window are sampled into a row, which a plain convolution then takes whole.
void import_deformable_convolution(NodeReader& reader) {
  const Id x = reader.input(0);
  const Id weights = reader.input(1);
  const Id offsets = reader.input(2);
  require_support(reader.rank(weights) == 4, "it convolves in ", reader.rank(weights) - 2,
                  " dimensions");
  const std::vector<ir::Slide> slides = read_slides(reader, 2);
  const int64_t kernel[] = {kernel_size(reader, weights, 2), kernel_size(reader, weights, 3)};
  const Id groups = reader.integers({reader.get_integer("offset_group", 1)});
  const Id batch = reader.dimension(x, 0);
  const Id images = reader.times(batch, groups);
  const Id taps = reader.integers({kernel[0] * kernel[1]});
  const Id positions = reader.times(reader.dimension(offsets, 2), reader.dimension(offsets, 3));
  const auto shaped = [&](Id id, const Ids& sizes) {
    return reader.reshape_to(id, reader.concatenate(sizes));
  };
  const Id one = reader.integers({1});

  // The offsets become [images, rows, columns, kernel rows, kernel columns, 2].
  const Id moves = reader.transpose(
      shaped(offsets,
             {images, reader.integers({kernel[0], kernel[1], 2}), reader.dimensions(offsets, 2)}),
      {0, 4, 5, 1, 2, 3});
  Ids grid;
  for (const int axis : {1, 0}) {
    const Id plain =
        tap_places(reader, reader.dimension(offsets, 2 + axis), slides[axis], kernel[axis]);
    grid.push_back(reader.plus(
        reader.slice(moves, 5, axis, axis + 1),
        reader.expand_dimensions(plain, axis == 0 ? Integers{1, 3, 4} : Integers{1, 3})));
  }
  const Id width = reader.over(reader.dimension(x, 1), groups);
  const Id planes = reader.channels_last(shaped(x, {images, width, reader.dimensions(x, 2)}), 4);
  Id samples = reader.compute(ir::kSampleGrid,
                              {planes, shaped(reader.concatenate(grid, 5),
                                              {images, positions, taps, reader.integers({2})})},
                              ir::SampleGrid{.is_in_cells = true});
  if (reader.has_input(4))
    samples = reader.times(
        samples,
        reader.transpose(shaped(reader.input(4), {images, taps, positions, one}), {0, 2, 1, 3}));
  samples = reader.move_axis(shaped(samples, {batch, groups, positions, taps, width}), 1, 3, 5);

  const Id filters =
      reader.reshape(reader.channels_last(weights, 4), {0, 1, kernel[0] * kernel[1], -1});
  const int64_t weight_groups = reader.get_integer("group", 1);
  require(weight_groups >= 1 && weight_groups <= limits::kElements, "it has ", weight_groups,
          " groups");
  const Id y = reader.compute(ir::kConvolution,
                              {shaped(samples, {batch, positions, taps, reader.dimension(x, 1)}),
                               filters, reader.optional_input(3)},
                              ir::Linear{.expected_groups = weight_groups});
  reader.give(reader.channels_first(
      shaped(y, {batch, reader.dimensions(offsets, 2), reader.dimension(weights, 0)}), 4));
}

int64_t vector_length(const Emitter& emit, Id id, std::string_view role) {
  require(emit.rank(id) == 1, role, " must have 1 dimension, got ", emit.shape(id));
  require_support(emit.known_size(id, 0) != ir::kDynamic, "the length of ", role,
                  " is not known until it runs");
  return emit.known_size(id, 0);
}

Id entry_of(Emitter& emit, Id vector, int64_t index) {
  return emit.slice(vector, 0, index, index + 1);
}

// The shape that lays a vector along an axis, with `after` more behind it.
Integers along_axis_before(int64_t after) {
  Integers sizes(after + 1, 1);
  sizes[0] = -1;
  return sizes;
}

void import_affine_grid(NodeReader& reader) {
  const Id theta = reader.input(0);
  const int64_t axes = vector_length(reader, reader.input(1), "its size") - 2;
  require(axes == 2 || axes == 3, "its size must have 4 or 5 entries, got ", axes + 2);
  require(ir::compatible(reader.shape(theta), {ir::kDynamic, axes, axes + 1}),
          "its theta must have the shape ", ir::Shape{ir::kDynamic, axes, axes + 1}, ", got ",
          reader.shape(theta));
  const Type type = reader.type(theta);
  const Id one = reader.scalar(1, type);
  const auto column = [&](int64_t index) {
    return reader.expand_dimensions(reader.gather(theta, reader.integer(index), 2),
                                    axes == 2 ? Integers{1, 2} : Integers{1, 2, 3});
  };
  Id grid = column(axes);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Id count = entry_of(reader, reader.input(1), 2 + axis);
    const Id size = reader.cast(count, type);
    const Id twice =
        reader.times(reader.cast(reader.count_up(count), type), reader.scalar(2, type));
    const Id from_edge = reader.get_flag("align_corners")
                             ? reader.over(twice, reader.binary(BinaryFunction::kMaximum,
                                                                reader.minus(size, one), one))
                             : reader.over(reader.plus(twice, one), size);
    const Id places = reader.reshape(reader.minus(from_edge, one), along_axis_before(axes - axis));
    grid = reader.plus(grid, reader.times(places, column(axes - 1 - axis)));
  }
  reader.give(grid);
}

void import_roi_align(NodeReader& reader) {
  const ir::AlignRegions align{
      .rows = reader.get_integer("output_height", 1),
      .columns = reader.get_integer("output_width", 1),
      .samples = reader.get_integer("sampling_ratio", 0),
      .scale = reader.get_real("spatial_scale", 1.0F),
      .half_pixel = reader.opset() >= 16 &&
                    read_choice<bool>(reader, "coordinate_transformation_mode",
                                      {{"half_pixel", true}, {"output_half_pixel", false}}),
      .takes_max = read_choice<bool>(reader, "mode", {{"avg", false}, {"max", true}})};
  const Ids inputs{reader.channels_last(reader.input(0), 4), reader.input(1), reader.input(2)};
  reader.give(reader.channels_first(reader.compute(ir::kAlignRegions, inputs, align), 4));
}

void import_non_max_suppression(NodeReader& reader) {
  reader.give(reader.compute(ir::kClassWiseNms, reader.inputs(),
                             ir::ClassWiseNms{reader.get_flag("center_point_box")}));
}

template <bool kToSpace>
void import_block_shuffle(NodeReader& reader) {
  const int64_t size = reader.get_integer("blocksize");
  require(size >= 1 && size <= limits::kWindow, "its blocksize is ", size);
  // In the IR each cell of a block keeps its channels together.
  const bool regroups = read_choice<bool>(reader, "mode", {{"DCR", false}, {"CRD", true}});
  const auto regroup = [&](Id x, int64_t major, int64_t minor) {
    if (!regroups) return x;
    const Id split = reader.reshape(x, {0, 0, 0, major, minor});
    return reader.reshape(reader.move_axis(split, 3, 4, 5), {0, 0, 0, -1});
  };
  Id x = reader.channels_last(reader.input(0), 4);
  x = kToSpace ? reader.compute(ir::kDepthToSpace, {regroup(x, -1, size * size)}, ir::Blocks{size})
               : regroup(reader.compute(ir::kSpaceToDepth, {x}, ir::Blocks{size}), size * size, -1);
  reader.give(reader.channels_first(x, 4));
}

// The blocks are folded into the image one axis at a time.
void import_col2im(NodeReader& reader) {
  const Id x = reader.input(0);
  const int64_t axes = vector_length(reader, reader.input(1), "its image_shape");
  require(axes >= 1 && vector_length(reader, reader.input(2), "its block_shape") == axes,
          "its image_shape and block_shape are ", reader.shape(reader.input(1)), " and ",
          reader.shape(reader.input(2)));
  const std::vector<ir::Slide> slides = read_slides(reader, static_cast<int>(axes));
  const auto plus = [&](Id id, int64_t term) { return reader.plus(id, reader.integer(term)); };

  // Entry n of these is the product for axis n and those after it.
  Ids taps(axes + 1, reader.integers({1}));
  Ids blocks = taps;
  Ids counts(axes);
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    const ir::Slide& slide = slides[axis];
    ir::sweep(slide, ir::kDynamic, ir::kDynamic);
    const Id block = entry_of(reader, reader.input(2), axis);
    const Id room = reader.minus(entry_of(reader, reader.input(1), axis),
                                 reader.times(plus(block, -1), reader.integer(slide.dilation)));
    counts[axis] = reader.over(plus(room, slide.pad_before + slide.pad_after + slide.stride - 1),
                               reader.integer(slide.stride));
    taps[axis] = reader.times(taps[axis + 1], block);
    blocks[axis] = reader.times(blocks[axis + 1], counts[axis]);
  }

  const Id batch = reader.dimension(x, 0);
  const Id channels = reader.over(reader.dimension(x, 1), taps[0]);
  Id image = ir::is_float(reader.type(x)) ? x : reader.cast(x, Type::kU64);
  Id folded = taps[axes];
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Id size = entry_of(reader, reader.input(1), axis);
    const Id sizes =
        reader.concatenate({reader.times(batch, channels), entry_of(reader, reader.input(2), axis),
                            reader.times(taps[axis + 1], folded), counts[axis], blocks[axis + 1]});
    image = reader.compute(ir::kFoldWindows, {reader.reshape_to(image, sizes), size}, slides[axis]);
    folded = reader.times(folded, size);
  }
  reader.give(reader.reshape_to(reader.cast(image, reader.type(x)),
                                reader.concatenate({batch, channels, reader.input(1)})));
}

void import_center_crop_pad(NodeReader& reader) {
  const Id x = reader.input(0);
  Integers axes = reader.get_integers("axes");
  const int64_t count = vector_length(reader, reader.input(1), "its shape");
  require(count == (axes.empty() ? reader.rank(x) : std::ssize(axes)), "its shape has ", count,
          " entries, and it needs one for each of its axes");
  Ids growth(reader.rank(x), reader.integers({0}));
  for (int64_t entry = 0; entry < count; ++entry) {
    const int axis = reader.axis(x, axes.empty() ? entry : axes[entry]);
    growth[axis] = reader.minus(reader.cast(entry_of(reader, reader.input(1), entry), Type::kS64),
                                reader.dimension(x, axis));
  }
  if (growth.empty()) return reader.give(x);
  const Id more = reader.concatenate(growth);
  // The division rounds toward zero, so an odd cell is added or cut at the end.
  const Id before = reader.over(more, reader.integer(2));
  reader.give(reader.pad_or_crop(x, before, reader.minus(more, before)));
}

}  // namespace

OperatorRows image_operators() {
  return {
      {"AffineGrid", "align_corners", "", import_affine_grid},
      {"CenterCropPad", "axes", "", import_center_crop_pad},
      {"Col2Im", "dilations pads strides", "", import_col2im},
      {"DepthToSpace", "blocksize mode", "", import_block_shuffle<true>},
      {"DeformConv", "dilations group kernel_shape offset_group pads strides", "2 dimensions",
       import_deformable_convolution},
      {"GridSample", "align_corners mode padding_mode", "1 to 3 dimensions", import_grid_sample},
      {"com.microsoft.GridSample", "align_corners mode padding_mode", "", import_grid_sample},
      {"NonMaxSuppression", "center_point_box", "", import_non_max_suppression},
      {"RoiAlign",
       "coordinate_transformation_mode mode output_height output_width sampling_ratio "
       "spatial_scale",
       "", import_roi_align},
      {"SpaceToDepth", "blocksize mode", "", import_block_shuffle<false>},
  };
}

}  // namespace npu::onnx
