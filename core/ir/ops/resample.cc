#include "ir/ops/resample.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ir/ops/shapes.h"

namespace npu::ir {
namespace {

enum ResampleInput { kResampledScales = 1, kResampledSizes, kResampledRegion };

// Empty until they are known.
std::vector<float> known_reals(const Value& value) {
  std::vector<float> reals(value.data ? value.elements() : 0);
  if (!reals.empty()) std::memcpy(reals.data(), value.data->data(), value.byte_size());
  return reals;
}

void set_scale(ResampledAxis& along, float scale, float rounding) {
  require(scale > 0 && std::isfinite(scale), "its scale on axis ", along.axis, " is ", scale);
  along.scale = scale;
  if (along.input == kDynamic) return;
  const float size = scale * static_cast<float>(along.input) + rounding;
  require(size <= limits::kWindow, "its scale of ", scale, " makes an axis longer than ",
          limits::kWindow);
  along.output = static_cast<int64_t>(size);
}

void set_sizes(std::vector<ResampledAxis>& axes, std::span<const int64_t> sizes,
               Resample::Fit fit) {
  bool is_fixed = true;
  for (size_t entry = 0; entry < axes.size(); ++entry) {
    ResampledAxis& along = axes[entry];
    require(sizes[entry] >= 0 && sizes[entry] <= limits::kWindow, "its sizes are ", sizes,
            ", not between 0 and ", limits::kWindow);
    require(along.input != 0 || sizes[entry] == 0, "its input has no cells to sample");
    if (fit == Resample::Fit::kStretch) along.output = sizes[entry];
    if (along.input > 0) {
      along.scale = static_cast<float>(sizes[entry]) / static_cast<float>(along.input);
    }
    is_fixed = is_fixed && along.input != kDynamic;
  }
  if (fit == Resample::Fit::kStretch || !is_fixed || axes.empty()) return;
  const auto extremes = std::ranges::minmax_element(axes, {}, &ResampledAxis::scale);
  const float scale = (fit == Resample::Fit::kWithin ? extremes.min : extremes.max)->scale;
  for (ResampledAxis& along : axes) set_scale(along, scale, 0.5F);
}

void resample_type(Operands& operands) {
  const auto& resample = operands.attributes<Resample>();
  const bool crops = resample.placement == Resample::Placement::kCrop;
  if (crops || resample.filter != Filter::kNearest) operands.supports(0, "its input", {Type::kF32});
  const auto has = [&](int input) { return operands.in[input].is_present(); };
  if (has(kResampledScales)) operands.supports(kResampledScales, "its scales", {Type::kF32});
  if (has(kResampledSizes)) operands.requires_indices(kResampledSizes, "its sizes");
  if (has(kResampledRegion)) operands.supports(kResampledRegion, "its region", {Type::kF32});
  require(has(kResampledScales) || has(kResampledSizes), "it has neither scales nor sizes");
  require(has(kResampledRegion) || !crops, "it crops, and has no region");
  operands.moves();
}

void resample_shape(Operands& operands) {
  Shape shape = operands.in[0].shape;
  for (const ResampledAxis& along : resampled_axes(operands)) shape[along.axis] = along.output;
  operands.out[0].shape = shape;
}

}  // namespace

std::vector<ResampledAxis> resampled_axes(const Operands& operands) {
  const auto& resample = operands.attributes<Resample>();
  const Shape& shape = operands.in[0].shape;
  axis_mask(shape, resample.axes);
  std::vector<ResampledAxis> axes;
  for (const int64_t axis : resample.axes) {
    const int index = shape.checked_axis(axis);
    axes.push_back({index, shape[index]});
  }

  const auto count = std::ssize(axes);
  const Value& scales = operands.in[kResampledScales];
  const Value& sizes = operands.in[kResampledSizes];
  const Value& region = operands.in[kResampledRegion];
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
    set_sizes(axes, *known, resample.fit);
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

const Op kResample{
    .name = "resample",
    .max_inputs = 4,
    .planned_inputs = input_mask({kResampledScales, kResampledSizes, kResampledRegion}),
    .type_rule = resample_type,
    .shape_rule = resample_shape,
};

}  // namespace npu::ir
