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

int64_t read_groups(const NodeReader& reader) {
  const int64_t groups = reader.get_integer("group", 1);
  require(groups >= 1 && groups <= limits::kElements, "it has ", groups, " groups");
  return groups;
}

// Turns output_shape and auto_pad into plain padding. If only a run can tell the padding, this
// leaves none, and returns the sizes that the output is to be given.
Integers settle_transposed_padding(const NodeReader& reader, Id input, Id weights,
                                   std::vector<ir::Slide>& slides) {
  const auto axes = static_cast<int>(slides.size());
  const Integers extras = per_axis(reader, "output_padding", axes, 0);
  Integers wanted = reader.get_integers("output_shape");
  require(wanted.empty() || std::ssize(wanted) >= axes, "its output_shape is ", wanted);
  const bool odd_cell_last = reader.get_text("auto_pad", "") == "SAME_UPPER";
  if (!wanted.empty()) {
    wanted.erase(wanted.begin(), wanted.end() - axes);
    require(std::ranges::min(wanted) > 0, "its output_shape is ", wanted);
    const ir::Shape& shape = reader.shape(input);
    if (shape.rank() != axes + 2 || !shape.slice(2, axes + 2).is_fixed()) {
      for (int axis = 0; axis < axes; ++axis)
        slides[axis] = {.stride = slides[axis].stride,
                        .dilation = slides[axis].dilation,
                        .extra_output = extras[axis]};
      return wanted;
    }
  }
  for (int axis = 0; axis < axes; ++axis) {
    ir::Slide& slide = slides[axis];
    slide.extra_output = extras[axis];
    if (wanted.empty() && !slide.same_padding) continue;
    const ir::Sweep sweep = ir::sweep(slide, ir::kDynamic, kernel_size(reader, weights, axis + 2));
    int64_t excess = sweep.span(1) + slide.extra_output - slide.stride;
    if (wanted.empty()) {
      excess = std::max<int64_t>(excess, 0);
    } else {
      excess += reader.known_size(input, axis + 2) * slide.stride - wanted[axis];
    }
    slide.same_padding = false;
    slide.extra_output -= std::min<int64_t>(excess, 0);
    excess = std::max<int64_t>(excess, 0);
    slide.pad_before = odd_cell_last ? excess / 2 : excess - excess / 2;
    slide.pad_after = excess - slide.pad_before;
  }
  return {};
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
  const Integers wanted =
      settle_transposed_padding(reader, convolution.input, convolution.weights, slides);
  convolution.linear.expected_groups = read_groups(reader);
  convolution.input = reader.channels_last(convolution.input, rank);
  if (wanted.empty())
    return reader.channels_first(slide_transposed(reader, convolution, slides), rank);
  const bool odd_cell_last = reader.get_text("auto_pad", "") == "SAME_UPPER";
  return reader.channels_first(
      slide_transposed_to(reader, convolution, slides, reader.integers(wanted), odd_cell_last),
      rank);
}

}  // namespace npu::onnx
