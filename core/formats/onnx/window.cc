#include "formats/onnx/window.h"

#include <algorithm>

namespace npu::onnx {
namespace {

Integers per_axis(const NodeReader& reader, std::string_view name, int count, int64_t fallback) {
  Integers numbers = reader.get_integers(name);
  if (numbers.empty()) numbers.assign(count, fallback);
  require(std::ssize(numbers) == count, "its ", name, " are ", numbers, ", and it needs ", count);
  return numbers;
}

int convolution_rank(const NodeReader& reader, const Convolution& convolution) {
  const auto listed = static_cast<int>(reader.get_integers("kernel_shape").size());
  const ir::Shape& weights = reader.shape(convolution.weights);
  const int rank = weights.has_rank() ? weights.rank()
                   : listed > 0       ? listed + 2
                                      : reader.rank(convolution.input);
  require(rank >= 3, "its weights must have at least 3 dimensions, got ", weights);
  require_support(rank <= 5, "it convolves in ", rank - 2, " dimensions");
  return rank;
}

int64_t kernel_size(const Emitter& emit, Id weights, int axis) {
  const int64_t size = emit.shape(weights).has_rank() ? emit.shape(weights)[axis] : ir::kDynamic;
  require_support(size != ir::kDynamic, "the size of its window is not known until it runs");
  return size;
}

ir::Margin margin_of(const ir::Slide& slide, int64_t input, int64_t kernel) {
  const ir::Sweep sweep =
      ir::sweep(slide, slide.stride == 1 && input == ir::kDynamic ? kernel : input, kernel);
  if (!slide.same_padding) return {slide.pad_before, slide.pad_after};
  require_support(sweep.output != ir::kDynamic, "it has a stride and auto_pad along an open depth");
  return {sweep.pad_before,
          std::max<int64_t>(sweep.span(sweep.output) - sweep.input - sweep.pad_before, 0)};
}

// The planes under each tap of the depth become more channels of one image, within each group, and
// the depth becomes more of the batch.
Id convolve_volume(Emitter& emit, const Convolution& convolution, const ir::Slide& slide) {
  const int64_t taps = kernel_size(emit, convolution.weights, 1);
  require_support(taps <= 256, "its window is ", taps, " planes deep");
  const ir::Margin margin = margin_of(slide, emit.shape(convolution.input)[1], taps);
  const Id padded = emit.reshape(emit.pad(convolution.input, {{}, margin, {}, {}, {}}),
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

// Applies `op` to channel-last operands, in one or two dimensions.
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

int64_t read_groups(const NodeReader& reader) {
  const int64_t groups = reader.get_integer("group", 1);
  require(groups >= 1 && groups <= limits::kElements, "it has ", groups, " groups");
  return groups;
}

// Turns output_shape and auto_pad into plain padding.
void settle_transposed_padding(const NodeReader& reader, Id input, Id weights,
                               std::vector<ir::Slide>& slides) {
  const auto axes = static_cast<int>(slides.size());
  const Integers extras = per_axis(reader, "output_padding", axes, 0);
  const Integers wanted = reader.get_integers("output_shape");
  require(wanted.empty() || std::ssize(wanted) >= axes, "its output_shape is ", wanted);
  const bool odd_cell_last = reader.get_text("auto_pad", "") == "SAME_UPPER";
  for (int axis = 0; axis < axes; ++axis) {
    ir::Slide& slide = slides[axis];
    slide.extra_output = extras[axis];
    if (wanted.empty() && !slide.same_padding) continue;
    const ir::Sweep sweep = ir::sweep(slide, ir::kDynamic, kernel_size(reader, weights, axis + 2));
    int64_t excess = sweep.span(1) + slide.extra_output - slide.stride;
    if (wanted.empty()) {
      excess = std::max<int64_t>(excess, 0);
    } else {
      const int64_t size =
          reader.rank(input) == axes + 2 ? reader.shape(input)[axis + 2] : ir::kDynamic;
      const int64_t output = wanted[wanted.size() - axes + axis];
      require_support(size != ir::kDynamic, "it has an output_shape, and an input of open size");
      require(output > 0, "its output_shape is ", wanted);
      excess += size * slide.stride - output;
    }
    slide.same_padding = false;
    slide.extra_output -= std::min<int64_t>(excess, 0);
    excess = std::max<int64_t>(excess, 0);
    slide.pad_before = odd_cell_last ? excess / 2 : excess - excess / 2;
    slide.pad_after = excess - slide.pad_before;
  }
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

std::vector<ir::Slide> read_slides(const NodeReader& reader, int spatial_rank) {
  const std::string_view mode = reader.get_text("auto_pad", "NOTSET");
  const bool is_same = mode == "SAME_UPPER" || mode == "SAME_LOWER";
  require(is_same || mode == "VALID" || mode == "NOTSET" || mode.empty(), "its auto_pad is ",
          quote(mode));
  const Integers strides = per_axis(reader, "strides", spatial_rank, 1);
  const Integers dilations = per_axis(reader, "dilations", spatial_rank, 1);
  const Integers pads = is_same || mode == "VALID" ? Integers(2 * size_t(spatial_rank))
                                                   : per_axis(reader, "pads", 2 * spatial_rank, 0);
  std::vector<ir::Slide> slides;
  for (int axis = 0; axis < spatial_rank; ++axis) {
    slides.push_back({strides[axis], dilations[axis], is_same, pads[axis],
                      pads[spatial_rank + axis], mode == "SAME_LOWER"});
    ir::sweep(slides.back(), ir::kDynamic, ir::kDynamic);
  }
  return slides;
}

Id convolve(NodeReader& reader, Convolution convolution) {
  const int rank = convolution_rank(reader, convolution);
  const int64_t groups = convolution.linear.expected_groups = read_groups(reader);
  convolution.input = reader.channels_last(convolution.input, rank);
  convolution.weights = reader.channels_last(convolution.weights, rank);
  // The IR tells the groups from the shapes, so it could not see that these disagree.
  const ir::Shape& input = reader.shape(convolution.input);
  const ir::Shape& weights = reader.shape(convolution.weights);
  if (input.has_rank() && weights.has_rank() && weights[-1] != ir::kDynamic) {
    require(ir::compatible(input[-1], groups * weights[-1]), "its input has ",
            counted(input[-1], "channel"), ", and its weights take ", groups * weights[-1]);
  }
  return reader.channels_first(
      slide_over(reader, ir::kConvolution, convolution, read_slides(reader, rank - 2)), rank);
}

Id convolve_transposed(NodeReader& reader, Convolution convolution) {
  const int rank = convolution_rank(reader, convolution);
  std::vector<ir::Slide> slides = read_slides(reader, rank - 2);
  settle_transposed_padding(reader, convolution.input, convolution.weights, slides);
  convolution.linear.expected_groups = read_groups(reader);
  convolution.input = reader.channels_last(convolution.input, rank);
  const auto is_dilated = [](const ir::Slide& slide) { return slide.dilation > 1; };
  if (convolution.linear.expected_groups > 1 || rank == 5 ||
      std::ranges::any_of(slides, is_dilated)) {
    return reader.channels_first(convolve_spread(reader, convolution, slides), rank);
  }
  convolution.weights = reader.move_axis(convolution.weights, 0, rank - 1, rank);
  return reader.channels_first(slide_over(reader, ir::kTransposedConvolution, convolution, slides),
                               rank);
}

}  // namespace npu::onnx
