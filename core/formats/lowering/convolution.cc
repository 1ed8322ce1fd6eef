#include "formats/lowering/convolution.h"

#include <algorithm>
#include <utility>

namespace npu::lowering {
namespace {

Id pad_depth(Emitter& emit, Id x, const ir::Slide& slide, int64_t kernel) {
  if (!slide.same_padding)
    return emit.pad(x, {{}, {slide.pad_before, slide.pad_after}, {}, {}, {}});
  const int64_t depth = emit.known_size(x, 1);
  const ir::Sweep sweep =
      ir::sweep(slide, slide.stride == 1 && depth == ir::kDynamic ? kernel : depth, kernel);
  if (sweep.output != ir::kDynamic) {
    const int64_t after =
        std::max<int64_t>(sweep.span(sweep.output) - sweep.input - sweep.pad_before, 0);
    return emit.pad(x, {{}, {sweep.pad_before, after}, {}, {}, {}});
  }
  // The last window starts so many cells before the last cell.
  const Id behind =
      emit.binary(BinaryFunction::kFloorModulo, emit.minus(emit.dimension(x, 1), emit.integer(1)),
                  emit.integer(slide.stride));
  const Id total =
      emit.binary(BinaryFunction::kMaximum, emit.minus(emit.integer(sweep.span(1) - 1), behind),
                  emit.integer(0));
  const Id before =
      emit.over(emit.plus(total, emit.integer(slide.odd_cell_first ? 1 : 0)), emit.integer(2));
  const Id along = emit.integers({0, 1, 0, 0, 0});
  return emit.pad_or_crop(x, emit.times(along, before),
                          emit.times(along, emit.minus(total, before)));
}

// The planes under each tap of the depth become more channels of one image, within each group, and
// the depth becomes more of the batch.
Id convolve_volume(Emitter& emit, const Convolution& convolution, const ir::Slide& slide) {
  const int64_t taps = kernel_size(emit, convolution.weights, 1);
  require_support(taps <= 256, "its window is ", taps, " planes deep");
  const Id padded = emit.reshape(pad_depth(emit, convolution.input, slide, taps),
                                 {0, 0, 0, 0, convolution.linear.expected_groups, -1});
  Ids planes;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t spared = (taps - 1 - tap) * slide.dilation;
    planes.push_back(emit.slice(padded, 1, tap * slide.dilation, spared > 0 ? -spared : INT64_MAX,
                                slide.stride));
  }
  const Id volume = emit.reshape(emit.concatenate(planes, 5), {0, 0, 0, 0, -1});
  const Id images =
      emit.reshape_to(volume, emit.concatenate({emit.integers({-1}), emit.dimensions(volume, 2)}));
  const Id weights = emit.reshape(emit.move_axis(convolution.weights, 1, 3, 5), {0, 0, 0, -1});
  const Id result = emit.compute(ir::kConvolution, {images, weights, convolution.bias},
                                 convolution.linear, convolution.declared);
  return emit.reshape_to(
      result, emit.concatenate({emit.dimensions(volume, 0, 2), emit.dimensions(result, 1)}));
}

// Puts the zeros between and around the cells of one axis that make a transposed convolution a
// plain one.
Id spread(Emitter& emit, Id x, int axis, const ir::Slide& slide, int64_t kernel) {
  const int rank = emit.rank(x);
  const int64_t reach = ir::sweep(slide, ir::kDynamic, kernel).span(1) - 1;
  if (slide.stride > 1) {
    std::vector<ir::Margin> gaps(rank + 1);
    gaps[axis + 1].after = slide.stride - 1;
    const Id sizes = emit.concatenate(
        {emit.dimensions(x, 0, axis), emit.integers({-1}), emit.dimensions(x, axis + 1)});
    x = emit.reshape_to(emit.pad(emit.expand_dimensions(x, {axis + 1}), gaps), sizes);
  }
  const int64_t before = reach - slide.pad_before;
  const int64_t after = reach - slide.pad_after + slide.extra_output - (slide.stride - 1);
  std::vector<ir::Margin> margins(rank);
  margins[axis] = {std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)};
  x = emit.pad(x, margins);
  if (before >= 0 && after >= 0) return x;
  return emit.slice(x, axis, std::max<int64_t>(-before, 0), after < 0 ? after : INT64_MAX);
}

// Handles groups, volumes and dilations, which the fast transposed convolution lacks.
Id convolve_spread(Emitter& emit, Convolution convolution, const std::vector<ir::Slide>& slides) {
  const int rank = emit.rank(convolution.weights);
  Id weights = convolution.weights;
  const Id window = emit.dimensions(weights, 2);
  const auto with_window = [&](Id x, Ids leading) {
    leading.push_back(window);
    return emit.reshape_to(x, emit.concatenate(std::move(leading)));
  };
  const Id groups = emit.integers({convolution.linear.expected_groups});
  weights = with_window(weights, {groups, emit.integers({-1}), emit.dimension(weights, 1)});
  weights = emit.move_axis(weights, 2, 1, rank + 1);
  weights = with_window(weights, {emit.integers({-1}), emit.dimension(weights, 2)});

  std::vector<ir::Slide> plain;
  for (int axis = 0; axis < rank - 2; ++axis) {
    const int64_t kernel = kernel_size(emit, weights, axis + 2);
    convolution.input = spread(emit, convolution.input, axis + 1, slides[axis], kernel);
    weights = emit.slice(weights, axis + 2, -1, -kernel - 1, -1);
    plain.push_back({.dilation = slides[axis].dilation});
  }
  convolution.weights = emit.channels_last(weights, rank);
  return slide_over(emit, ir::kConvolution, convolution, plain);
}

}  // namespace

int64_t kernel_size(const Emitter& emit, Id weights, int axis) {
  const int64_t size = emit.known_size(weights, axis);
  require_support(size != ir::kDynamic, "the size of its window is not known until it runs");
  return size;
}

Id slide_over(Emitter& emit, const ir::Op& op, Convolution convolution,
              const std::vector<ir::Slide>& slides) {
  const size_t axes = slides.size();
  convolution.linear.window = {axes > 1 ? slides[axes - 2] : ir::Slide{}, slides.back()};
  if (axes == 3) return convolve_volume(emit, convolution, slides[0]);
  const Integers row = axes == 1 ? Integers{1} : Integers{};
  const Ids operands{emit.expand_dimensions(convolution.input, row),
                     emit.expand_dimensions(convolution.weights, row), convolution.bias};
  return emit.squeeze(emit.compute(op, operands, convolution.linear, convolution.declared), row);
}

Id slide_transposed(Emitter& emit, Convolution convolution, const std::vector<ir::Slide>& slides) {
  const int rank = static_cast<int>(slides.size()) + 2;
  const auto is_dilated = [](const ir::Slide& slide) { return slide.dilation > 1; };
  if (convolution.linear.expected_groups > 1 || rank == 5 ||
      std::ranges::any_of(slides, is_dilated))
    return convolve_spread(emit, convolution, slides);
  convolution.weights = emit.move_axis(convolution.weights, 0, rank - 1, rank);
  return slide_over(emit, ir::kTransposedConvolution, convolution, slides);
}

Id slide_transposed_to(Emitter& emit, Convolution convolution, const std::vector<ir::Slide>& slides,
                       Id sizes, bool odd_cell_last) {
  const Id bias = std::exchange(convolution.bias, ir::kAbsent);
  const Id whole = slide_transposed(emit, convolution, slides);
  const Id none = emit.integers({0});
  const Id lack = emit.concatenate({none, emit.minus(sizes, emit.dimensions(whole, 1, -1)), none});
  const Id excess = emit.binary(BinaryFunction::kMinimum, lack, none);
  const Id before =
      emit.over(emit.minus(excess, emit.integer(odd_cell_last ? 0 : 1)), emit.integer(2));
  // The reshape only says what is known of the result.
  const Id result = emit.reshape_to(
      emit.pad_or_crop(whole, before, emit.minus(lack, before)),
      emit.concatenate({emit.dimension(whole, 0), sizes, emit.dimension(whole, -1)}));
  return bias == ir::kAbsent ? result : emit.plus(result, bias);
}

}  // namespace npu::lowering
