// Layers that are made of several of the IR's operators.

#include "formats/lowering/convolution.h"
#include "formats/tflite/operator_reader.h"
#include "formats/tflite/tensor.h"
#include "ir/ops/control.h"
#include "ir/ops/convert.h"

namespace npu::tflite {
namespace {

using ir::Type;

Id activated(Emitter& emit, Id x, schema::Fused activation) {
  if (activation == schema::Fused::TANH) return emit.unary(ir::UnaryFunction::kTanh, x);
  return activation == schema::Fused::NONE ? x : emit.clamp(x, to_activation(activation));
}

std::vector<ir::Slide> volume_slides(const schema::Conv3dOptions& options,
                                     schema::Padding padding) {
  return {to_slide(padding, options.depth_stride(), options.depth_dilation()),
          to_slide(padding, options.row_stride(), options.row_dilation()),
          to_slide(padding, options.column_stride(), options.column_dilation())};
}

// The weights are [depth, rows, columns, in, out].
void import_volume_convolution(OperatorReader& reader) {
  const auto& options = reader.options<schema::Conv3dOptions>();
  reader.lower([&](Emitter& emit, const Ids& in) -> Ids {
    const lowering::Convolution convolution{emit.reshape(operand_at(in, 0), {0, 0, 0, 0, 0}),
                                            emit.move_axis(operand_at(in, 1), 4, 0, 5),
                                            operand_at(in, 2, true)};
    return {activated(
        emit,
        slide_over(emit, ir::kConvolution, convolution, volume_slides(options, options.padding())),
        options.activation())};
  });
}

// It takes the output's shape, weights [depth, rows, columns, out, in], the input and a bias.
void import_transposed_volume(OperatorReader& reader) {
  const auto& options = reader.options<schema::Conv3dOptions>();
  reader.lower([&](Emitter& emit, const Ids& in) -> Ids {
    const Id shape = emit.cast(operand_at(in, 0), Type::kS64);
    const lowering::Convolution convolution{emit.reshape(operand_at(in, 2), {0, 0, 0, 0, 0}),
                                            emit.transpose(operand_at(in, 1), {4, 3, 0, 1, 2}),
                                            operand_at(in, 3, true)};
    const std::vector<ir::Slide> slides = volume_slides(options, schema::Padding::VALID);
    const Id sizes = emit.slice(shape, 0, 1, 4);
    // The input must be what a convolution of the output would give.
    Integers strides;
    Integers reaches;
    for (const ir::Slide& slide : slides) {
      const int64_t kernel =
          kernel_size(emit, convolution.weights, static_cast<int>(strides.size()) + 2);
      reaches.push_back(options.padding() == schema::Padding::SAME
                            ? 1
                            : ir::sweep(slide, ir::kDynamic, kernel).span(1));
      strides.push_back(slide.stride);
    }
    const Id steps = emit.over(emit.minus(sizes, emit.integers(reaches)), emit.integers(strides));
    const Id agree =
        emit.equal(emit.plus(steps, emit.integer(1)), emit.dimensions(convolution.input, 1, 4));
    const Id y = emit.compute(ir::kGuard,
                              {emit.reduce(ir::ReduceFunction::kMin, agree, {0}, false),
                               slide_transposed_to(emit, convolution, slides, sizes, true)},
                              ir::Guard{true, "its input does not fit its output's shape"});
    return {activated(emit, emit.reshape_to(y, shape), options.activation())};
  });
}

// TFLite's rescaling of s32 sums, by a ratio that it works out in floats.
Id rescaled(Emitter& emit, Id sums, float ratio, Type type, int32_t zero_point) {
  const auto scaled = [](Type of, float scale, int32_t zero) {
    return ir::make_value(of, ir::Shape::unranked(), ir::Quantization::per_tensor(scale, zero));
  };
  const Id labelled = emit.compute(ir::kIdentity, {sums}, {}, scaled(Type::kS32, ratio, 0));
  return emit.compute(ir::kQuantize, {labelled}, {}, scaled(type, 1, zero_point));
}

// Each filter keeps its last results, and weighs them over time. `rank` filters add up to a unit.
void import_svdf(OperatorReader& reader) {
  enum Input { kInput, kFilters, kTimeWeights, kBias, kState };
  const auto& options = reader.options<schema::SvdfOptions>();
  const ir::Value& memory = reader.value(reader.input(kTimeWeights));
  const ir::Value& state = reader.value(reader.input(kState));
  const ir::Value& input = reader.value(reader.input(kInput));
  const ir::Value& output = reader.value(reader.output());
  Variable* variable = reader.subgraph().variable_in(reader.source().inputs()->Get(kState));
  require(variable != nullptr, "input ", int{kState}, " is not a variable");
  require_support(memory.data && reader.value(reader.input(kFilters)).data,
                  "its weights are not constants");
  require(memory.shape.rank() == 2 && options.rank() >= 1 && memory.shape[0] % options.rank() == 0,
          "its rank is ", options.rank(), ", and its time weights are ", memory.shape);
  const bool is_integer = input.type != Type::kF32;
  require_support(!is_integer || (input.type == Type::kS8 && state.type == Type::kS16),
                  "its input is ", input.type, ", and its state ", state.type);
  const int64_t filters = memory.shape[0];
  const auto write = [&](Emitter& emit, const Ids& in) -> Ids {
    const auto real = [&](Id id) {
      return emit.type(id) == Type::kF32 ? id : emit.constant(as_symmetric_weights(emit.value(id)));
    };
    const auto number = [&](Id id) {
      return is_integer                    ? emit.cast(id, Type::kS32)
             : emit.type(id) == Type::kF32 ? id
                                           : emit.compute(ir::kDequantize, {real(id)});
    };
    Id newest = ir::kAbsent;
    if (is_integer) {
      const Id centred =
          emit.minus(number(in[kInput]), emit.scalar(input.zero_point(), Type::kS32));
      const float ratio = input.scale() * emit.value(in[kFilters]).scale() / state.scale();
      newest = emit.cast(
          emit.cast(rescaled(emit, emit.matmul(centred, number(in[kFilters]), false, true), ratio,
                             Type::kS16, 0),
                    Type::kS32),
          Type::kS16);
    } else {
      newest = emit.compute(ir::kFullyConnected, {in[kInput], real(in[kFilters])},
                            ir::Linear{.asymmetric_inputs = options.asymmetric_inputs()});
    }
    const Id past =
        emit.slice(emit.reshape(is_integer ? emit.cast(number(in[kState]), Type::kS16) : in[kState],
                                {0, filters, memory.shape[1]}),
                   2, 1);
    const Id kept = emit.concatenate({past, emit.expand_dimensions(newest, {2})}, 2);
    const Id terms = emit.reshape(emit.times(number(kept), number(in[kTimeWeights])),
                                  {0, filters / options.rank(), -1});
    Id y = emit.reduce(ir::ReduceFunction::kSum, terms, {2}, false);
    if (in[kBias] != ir::kAbsent) y = emit.plus(y, number(in[kBias]));
    // TFLite's integer kernel applies no activation.
    y = is_integer ? rescaled(emit, y, state.scale() * memory.scale() / output.scale(), Type::kS8,
                              output.zero_point())
                   : activated(emit, y, options.activation());
    return {y, emit.reshape(kept, {0, -1})};
  };
  reader.lower(write, {reader.output(), reader.subgraph().next_value(variable)});
}

void import_bucketize(OperatorReader& reader) {
  const auto* given = reader.options<schema::BucketizeOptions>().boundaries();
  require(given != nullptr, "it has no boundaries");
  reader.lower([&](Emitter& emit, const Ids& in) -> Ids {
    // Comparing in doubles is exact for floats and for s32. NaN is past every boundary.
    const Id x = emit.cast(emit.expand_dimensions(operand_at(in, 0), {-1}), Type::kF64);
    const Id is_below =
        emit.greater(emit.cast(emit.reals({given->begin(), given->end()}), Type::kF64), x);
    return {emit.minus(
        emit.scalar(given->size(), Type::kS32),
        emit.reduce(ir::ReduceFunction::kSum, emit.cast(is_below, Type::kS32), {-1}, false))};
  });
}

// With one input it is the diagonal of a square of zeros. With two it replaces that of the first.
void import_diagonal(OperatorReader& reader) {
  const bool is_new = reader.inputs().size() == 1;
  require_support(!reader.value(reader.input(0)).is_quantized(), "it is quantized");
  reader.lower([&](Emitter& emit, const Ids& in) -> Ids {
    const Id diagonal = operand_at(in, is_new ? 0 : 1);
    const Id rows = emit.count_up(emit.dimension(in[0], is_new ? -1 : -2));
    const Id is_on =
        emit.equal(emit.expand_dimensions(rows, {1}), emit.count_up(emit.dimension(in[0], -1)));
    const Id last = emit.minus(emit.dimension(diagonal, -1), emit.integer(1));
    const Id by_row =
        emit.gather(diagonal, emit.binary(ir::BinaryFunction::kMinimum, rows, last), -1);
    return {emit.select(is_on, emit.expand_dimensions(by_row, {-1}),
                        is_new ? emit.scalar(0, emit.type(diagonal)) : in[0])};
  });
}

}  // namespace

OperatorRows layer_operators() {
  return {
      {"BUCKETIZE", "f32, f64, s32, s64", import_bucketize},
      {"CONV_3D", "f32", import_volume_convolution},
      {"CONV_3D_TRANSPOSE", "f32", import_transposed_volume},
      {"MATRIX_DIAG", "any that is not quantized", import_diagonal},
      {"MATRIX_SET_DIAG", "any that is not quantized", import_diagonal},
      {"SVDF", "f32, with f32 or s8 weights; s8 with an s16 state", import_svdf},
  };
}

}  // namespace npu::tflite
