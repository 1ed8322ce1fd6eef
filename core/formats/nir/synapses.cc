// The nodes with weights or windows.

#include <algorithm>
#include <vector>

#include "formats/nir/fields.h"
#include "formats/nir/layers.h"
#include "formats/nir/structure.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/linear.h"

namespace npu::nir {
namespace {

// Exporters leave a bias out, or write False or 0 for it.
Field bias_field(const Entry& node, const ir::Shape& shape, bool is_used = true) {
  const Entry nothing;
  const Field bias(is_used ? node : nothing, "bias", 0);
  bias.require_fits(shape);
  bias.require_finite();
  return bias;
}

ir::ValueId bias_constant(Emitter& emitter, const Field& bias, const ir::Shape& shape) {
  const CountedVector<double> values = bias.spread_over(shape);
  return emitter.floats({shape.elements()}, CountedVector<float>(values.begin(), values.end()));
}

// A window over the last one or two axes of a signal. One axis is taken as a single row.
struct Images {
  Images(const Entry& node, const Form& input, int axes, std::span<const int64_t> kernel,
         const std::vector<int64_t>& strides)
      : axes(axes), shape(input.shape) {
    // A lone channel may have no axis.
    require(shape.rank() >= axes, "its input of ", shape, " is not an image of ",
            counted(axes, "dimension"));
    channels = shape.rank() > axes ? shape[-axes - 1] : 1;
    const std::vector<int64_t> dilations = Field(node, "dilation", 1).integers(axes);
    std::vector<int64_t> paddings(axes);
    bool is_same = false;
    const Entry* word = node.find("padding");
    if (word != nullptr && word->strings.size() == 1) {
      is_same = word->strings[0] == "same";
      require(is_same || word->strings[0] == "valid", "its \"padding\" is ",
              quote(word->strings[0]), ", not \"same\" or \"valid\"");
    } else {
      paddings = Field(node, "padding", 0).integers(axes);
    }
    for (int axis = 0; axis < axes; ++axis) {
      require(!is_same || strides[axis] == 1, "\"same\" padding needs a stride of 1, got ",
              strides[axis]);
      (axis == axes - 1 ? window.columns : window.rows) =
          ir::Slide{strides[axis], dilations[axis], is_same, paddings[axis], paddings[axis]};
    }
    require(kernel.front() > 0 && kernel.back() > 0, "its window size is ", kernel);
    rows = ir::sweep(window.rows, axes == 2 ? shape[-2] : 1, axes == 2 ? kernel[0] : 1);
    columns = ir::sweep(window.columns, shape[-1], kernel.back());
  }

  Layout channel_last() const { return Layout::channel_last(channels, rows.input * columns.input); }

  Form output(int64_t output_channels) const {
    Form form{shape.slice(0, std::max(shape.rank() - axes - 1, 0)),
              Layout::channel_last(output_channels, rows.output * columns.output)};
    if (shape.rank() > axes || output_channels > 1) form.shape.push_back(output_channels);
    if (axes == 2) form.shape.push_back(rows.output);
    form.shape.push_back(columns.output);
    return form;
  }

  int axes;
  ir::Shape shape;
  int64_t channels = 1;
  ir::Window window;
  ir::Sweep rows{};
  ir::Sweep columns{};
};

}  // namespace

Layer linear_layer(const Entry& node, const Form& input) {
  const Field weight(node, "weight");
  const ir::Shape& matrices = weight.shape();
  require(matrices.rank() >= 2 && matrices.elements() > 0, weight.label(), " has the shape ",
          matrices, ", not [out,in]");
  weight.require_finite();
  const int64_t depth = matrices[-1];
  const ir::Shape results = matrices.slice(0, matrices.rank() - 1);

  // The axes that the matrices take: one for each of their own leading ones, and the depth.
  ir::Shape taken = squeezed(matrices.slice(0, matrices.rank() - 2));
  taken.push_back(depth);
  const int leading = input.shape.rank() - taken.rank();
  const bool is_lone_number = input.shape.rank() == 0 && taken.elements() == 1;
  if (!is_lone_number && (leading < 0 || input.shape.slice(leading, input.shape.rank()) != taken)) {
    const bool fits_turned = input.shape.rank() > 0 && input.shape[-1] == matrices[-2];
    fail(ErrorKind::kInvalidModel, weight.label(), " has the shape ", matrices, ", which takes ",
         taken, ", but its input is ", input.shape,
         fits_turned ? "; it may be stored as [in,out], and need transposing" : "");
  }
  Form output{input.shape.slice(0, std::max(input.shape.rank() - 1, 0))};
  output.shape.push_back(matrices[-2]);
  const Field bias = bias_field(node, results, type_of(node) == "Affine");

  // The columns can follow any layout that stays within a row.
  const Layout given = input.layout;
  const Layout layout = depth % (given.channels * given.cells) == 0 ? given : Layout{};
  const auto emit = [=](Emitter& emitter, ir::ValueId series, bool) {
    CountedVector<float> values(weight.shape().elements());
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      values[layout.cells == 1 ? index : layout.place_of(index)] =
          static_cast<float>(weight[index]);
    }
    return Emitted{emitter.add(ir::kSynapses,
                               {series, emitter.floats({results.elements(), depth, 1, 1}, values),
                                bias_constant(emitter, bias, results)},
                               ir::Synapses{.channels = taken.elements()})};
  };
  return {layout, output, emit};
}

Layer convolution_layer(const Entry& node, const Form& input, int axes) {
  const Field weight(node, "weight");
  const ir::Shape& filters = weight.shape();
  require(filters.rank() == 2 + axes && filters.elements() > 0, weight.label(), " has the shape ",
          filters, ", not [out,in,", axes == 2 ? "rows,columns]" : "length]");
  weight.require_finite();
  const Images images(node, input, axes, std::span(filters.begin() + 2, filters.end()),
                      Field(node, "stride", 1).integers(axes));
  const int64_t groups = Field(node, "groups", 1).integers(1)[0];
  require(groups > 0 && filters[0] % groups == 0 && filters[1] * groups == images.channels,
          weight.label(), " of ", filters, " in ", counted(groups, "group"),
          " does not fit its input of ", input.shape);
  const Field bias = bias_field(node, {filters[0]});

  const bool channels_first = input.layout == Layout{};
  const ir::Shape shape{filters[0], filters[1], images.rows.kernel, images.columns.kernel};
  const auto emit = [=](Emitter& emitter, ir::ValueId series, bool) {
    const ir::ValueId weights = emitter.floats(shape, weight.floats());
    const ir::ValueId biases = bias_constant(emitter, bias, {shape[0]});
    return Emitted{emitter.add(ir::kSynapses, {series, weights, biases},
                               ir::Synapses{images.channels, images.rows.input,
                                            images.columns.input, channels_first, images.window})};
  };
  return {channels_first ? Layout{} : images.channel_last(), images.output(filters[0]), emit};
}

// A depthwise convolution with weights of one, since the IR's pools leave padding out of a mean.
Layer pool_layer(const Entry& node, const Form& input, bool averages) {
  const std::vector<int64_t> kernel = Field(node, "kernel_size").integers(2);
  const Images images(node, input, 2, kernel,
                      node.find("stride") != nullptr ? Field(node, "stride").integers(2) : kernel);
  const ir::Shape shape{1, kernel[0], kernel[1], images.channels};
  require_support(shape.elements() <= limits::kWindow, "its window of ", kernel, " is too large");
  const Form output = images.output(images.channels);
  const auto emit = [=](Emitter& emitter, ir::ValueId series, bool) {
    const ir::ValueId ones = emitter.floats(shape, CountedVector<float>(shape.elements(), 1));
    const ir::ValueId batch =
        emitter.reshape(series, {-1, images.rows.input, images.columns.input, images.channels});
    ir::ValueId result =
        emitter.add(ir::kDepthwiseConvolution, {batch, ones}, ir::Linear{.window = images.window});
    if (averages) {
      const float count[] = {static_cast<float>(shape.elements(1, 3))};
      result = emitter.add(ir::kBinary, {result, emitter.floats({}, count)},
                           ir::Binary{ir::BinaryFunction::kDivide});
    }
    return Emitted{emitter.as_series(result, series, {output.width()})};
  };
  return {images.channel_last(), output, emit, shape.elements()};
}

}  // namespace npu::nir
