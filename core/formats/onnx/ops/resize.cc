#include <algorithm>
#include <numeric>

#include "formats/onnx/choice.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/quantization.h"
#include "ir/ops/resize.h"

namespace npu::onnx {
namespace {

using ir::Resize;

// Exporters pass an empty tensor for an input that they do not use.
Id unless_empty(const NodeReader& reader, size_t input) {
  const Id id = reader.optional_input(input);
  return id != ir::kAbsent && reader.shape(id).elements() == 0 ? ir::kAbsent : id;
}

void resize_input(NodeReader& reader, Resize resize, Id scales, Id sizes, Id region) {
  resize.filter = read_choice<ir::Filter>(reader, "mode",
                                          {{"nearest", ir::Filter::kNearest},
                                           {"linear", ir::Filter::kLinear},
                                           {"bilinear", ir::Filter::kLinear},
                                           {"cubic", ir::Filter::kCubic}});
  Id x = reader.input(0);
  const int rank = reader.rank(x);
  if (resize.axes.empty()) {
    resize.axes.resize(rank);
    std::iota(resize.axes.begin(), resize.axes.end(), 0);
  }
  // The operator takes any layout, but interpolation is quickest with the channels last.
  const bool only_moves = resize.filter == ir::Filter::kNearest && region == ir::kAbsent;
  const bool has_channels = rank >= 3 && !only_moves;
  if (has_channels) x = reader.channels_last(x, rank);
  for (int64_t& axis : resize.axes) {
    axis = reader.axis(x, axis);
    if (has_channels && axis > 0) axis = axis == 1 ? rank - 1 : axis - 1;
  }

  const Type type = reader.type(x);
  const bool rounds = !only_moves && ir::is_integer(type) && ir::bit_width(type) <= 16;
  x = reader.compute(ir::kResize, {rounds ? reader.cast(x, Type::kF32) : x, sizes, scales, region},
                     resize);
  if (rounds) x = quantize(reader, x, reader.scalar(1), ir::kAbsent, type);
  reader.give(has_channels ? reader.channels_first(x, rank) : x);
}

// Resize was the same in its first version.
void import_upsample(NodeReader& reader) {
  const Id scales =
      reader.has("scales") ? reader.reals(reader.get_reals("scales")) : reader.input(1);
  resize_input(
      reader,
      {.placement = Resize::Placement::kLeadingEdges, .rounding = Resize::Rounding::kUpIfShrinking},
      scales, ir::kAbsent, ir::kAbsent);
}

void import_resize(NodeReader& reader) {
  if (reader.opset() < 11) return import_upsample(reader);
  using Placement = Resize::Placement;
  using Rounding = Resize::Rounding;
  const Resize resize{
      .axes = reader.get_integers("axes"),
      .placement = read_choice<Placement>(reader, "coordinate_transformation_mode",
                                          {{"half_pixel", Placement::kCentres},
                                           {"half_pixel_symmetric", Placement::kSymmetricCentres},
                                           {"pytorch_half_pixel", Placement::kCentresOrFirst},
                                           {"tf_half_pixel_for_nn", Placement::kShiftedCentres},
                                           {"asymmetric", Placement::kLeadingEdges},
                                           {"align_corners", Placement::kCorners},
                                           {"tf_crop_and_resize", Placement::kCrop}}),
      .rounding = read_choice<Rounding>(reader, "nearest_mode",
                                        {{"round_prefer_floor", Rounding::kTiesDown},
                                         {"round_prefer_ceil", Rounding::kTiesUp},
                                         {"floor", Rounding::kDown},
                                         {"ceil", Rounding::kUp}}),
      .fit = read_choice<Resize::Fit>(reader, "keep_aspect_ratio_policy",
                                      {{"stretch", Resize::Fit::kStretch},
                                       {"not_larger", Resize::Fit::kWithin},
                                       {"not_smaller", Resize::Fit::kAround}}),
      .cubic_slope = reader.get_real("cubic_coeff_a", -0.75F),
      .antialias = reader.get_flag("antialias"),
      .excludes_outside = reader.get_flag("exclude_outside"),
      .fill = reader.get_real("extrapolation_value", 0.0F)};
  const Id region =
      resize.placement == Placement::kCrop ? reader.cast(reader.input(1), Type::kF32) : ir::kAbsent;
  resize_input(reader, resize, unless_empty(reader, 2), unless_empty(reader, 3), region);
}

}  // namespace

OperatorRows resize_operators() {
  return {
      {"Resize",
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
       "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
       "", import_resize},
      {"Upsample", "mode scales", "", import_upsample},
  };
}

}  // namespace npu::onnx
