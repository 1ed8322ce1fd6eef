#include "ir/ops/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ir/check.h"
#include "ir/ops/shapes.h"

namespace npu::ir {
namespace {

enum ResizeInput { kResizedSizes = 1, kResizedScales, kResizedRegion };

// Empty until they are known.
std::vector<float> known_reals(const Value& value) {
  std::vector<float> reals(value.data ? value.elements() : 0);
  if (!reals.empty()) std::memcpy(reals.data(), value.data->data(), value.byte_size());
  return reals;
}

void set_scale(ResizedAxis& along, float scale, float rounding) {
  require(scale > 0 && std::isfinite(scale), "its scale on axis ", along.axis, " is ", scale);
  along.scale = scale;
  if (along.input == kDynamic) return;
  const float size = scale * static_cast<float>(along.input) + rounding;
  require(size <= limits::kWindow, "its scale of ", scale, " makes an axis longer than ",
          limits::kWindow);
  along.output = static_cast<int64_t>(size);
}

void set_sizes(std::vector<ResizedAxis>& axes, std::span<const int64_t> sizes, Resize::Fit fit) {
  bool is_fixed = true;
  for (size_t entry = 0; entry < axes.size(); ++entry) {
    ResizedAxis& along = axes[entry];
    require(sizes[entry] >= 0 && sizes[entry] <= limits::kWindow, "its sizes are ", sizes,
            ", not between 0 and ", limits::kWindow);
    require(along.input != 0 || sizes[entry] == 0, "its input has no cells to sample");
    if (fit == Resize::Fit::kStretch) along.output = sizes[entry];
    if (along.input > 0) {
      along.scale = static_cast<float>(sizes[entry]) / static_cast<float>(along.input);
    }
    is_fixed = is_fixed && along.input != kDynamic;
  }
  if (fit == Resize::Fit::kStretch || !is_fixed || axes.empty()) return;
  const auto extremes = std::ranges::minmax_element(axes, {}, &ResizedAxis::scale);
  const float scale = (fit == Resize::Fit::kWithin ? extremes.min : extremes.max)->scale;
  for (ResizedAxis& along : axes) set_scale(along, scale, 0.5F);
}

void check_tflite_types(const Operands& operands, const Resize& resize) {
  require_inputs(*operands.node, 2, 2);
  require(resize.axes == std::vector<int64_t>{1, 2} && resize.filter != Filter::kCubic &&
              resize.placement != Resize::Placement::kCrop && !resize.antialias,
          "it mixes TFLite's arithmetic with ONNX's options");
  if (resize.filter == Filter::kNearest) return;
  operands.supports(0, "its input", {Type::kF32, Type::kU8, Type::kS8, Type::kS16});
  require(!resize.tflite->align_corners || !resize.tflite->half_pixel_centers,
          "it sets both align_corners and half_pixel_centers");
}

void check_tflite_shapes(const Operands& operands) {
  operands.requires_rank(0, "its input", 4);
  const Shape& input = operands.in[0].shape;
  const Value& sizes = operands.in[kResizedSizes];
  require(input[1] != 0 && input[2] != 0, "its input ", input, " has no cells to sample");
  require(compatible(sizes.shape, {2}), "its size must be rows and columns, got ", sizes.shape);
  const std::vector<int64_t> known = sizes.integers().value_or(std::vector<int64_t>());
  for (const int64_t size : known) {
    require(size >= 1 && size <= limits::kWindow, "its size is ", known, ", not between 1 and ",
            limits::kWindow);
  }
}

void resize_type(Operands& operands) {
  const auto& resize = operands.attributes<Resize>();
  const bool crops = resize.placement == Resize::Placement::kCrop;
  if (resize.tflite) {
    check_tflite_types(operands, resize);
  } else if (crops || resize.filter != Filter::kNearest) {
    operands.supports(0, "its input", {Type::kF32});
  }
  const auto has = [&](int input) { return operands.in[input].is_present(); };
  if (has(kResizedScales)) operands.supports(kResizedScales, "its scales", {Type::kF32});
  if (has(kResizedSizes)) operands.requires_indices(kResizedSizes, "its sizes");
  if (has(kResizedRegion)) operands.supports(kResizedRegion, "its region", {Type::kF32});
  require(has(kResizedScales) || has(kResizedSizes), "it has neither scales nor sizes");
  require(has(kResizedRegion) || !crops, "it crops, and has no region");
  operands.moves();
}

void resize_traits(const Node& node, Traits& traits) {
  const auto& resize = std::any_cast<const Resize&>(node.attributes);
  if (resize.filter == Filter::kLinear) traits.name = "resize_bilinear";
  if (resize.filter == Filter::kNearest && resize.placement != Resize::Placement::kCrop) {
    traits.moved_inputs = kFirstInput;
  }
}

void resize_shape(Operands& operands) {
  if (operands.attributes<Resize>().tflite) check_tflite_shapes(operands);
  Shape shape = operands.in[0].shape;
  for (const ResizedAxis& along : resized_axes(operands)) shape[along.axis] = along.output;
  operands.out[0].shape = shape;
}

}  // namespace

std::vector<ResizedAxis> resized_axes(const Operands& operands) {
  const auto& resize = operands.attributes<Resize>();
  const Shape& shape = operands.in[0].shape;
  axis_mask(shape, resize.axes);
  std::vector<ResizedAxis> axes;
  for (const int64_t axis : resize.axes) {
    const int index = shape.checked_axis(axis);
    axes.push_back({index, shape[index]});
  }

  const auto count = std::ssize(axes);
  const Value& scales = operands.in[kResizedScales];
  const Value& sizes = operands.in[kResizedSizes];
  const Value& region = operands.in[kResizedRegion];
  // An empty tensor stands for none.
  const auto entries = [](const Value& value) { return value.is_present() ? value.elements() : 0; };
  const auto only = [&](const Value& given, const Value& other) {
    return compatible(entries(given), count) && compatible(entries(other), 0);
  };
  require(only(scales, sizes) || only(sizes, scales), "it needs either ", count, " scales or ",
          count, " sizes, got ", entries(scales), " and ", entries(sizes));
  require(!region.is_present() || compatible(region.elements(), 2 * count), "its region must have ",
          2 * count, " elements, got ", region.shape);

  if (const auto known = sizes.integers(); known && !known->empty()) {
    set_sizes(axes, *known, resize.fit);
  }
  const std::vector<float> factors = known_reals(scales);
  const std::vector<float> bounds = known_reals(region);
  for (int64_t entry = 0; entry < count; ++entry) {
    if (!factors.empty()) set_scale(axes[entry], factors[entry], 0);
    if (bounds.empty()) continue;
    axes[entry].start = bounds[entry];
    axes[entry].end = bounds[count + entry];
  }
  return axes;
}

const Op kResize{
    .name = "resize",
    .max_inputs = 4,
    .planned_inputs = input_mask({kResizedScales, kResizedSizes, kResizedRegion}),
    .type_rule = resize_type,
    .shape_rule = resize_shape,
    .trait_rule = resize_traits,
};

}  // namespace npu::ir
