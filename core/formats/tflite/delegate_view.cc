#include "formats/tflite/delegate_view.h"

#include <algorithm>
#include <array>

#include "formats/tflite/operator_reader.h"
#include "formats/tflite/tensor.h"

namespace npu::tflite {
namespace {

using schema::Builtin;

view::Padding padding_code(schema::Padding padding) {
  if (padding == schema::Padding::SAME) return view::Padding::kSame;
  return padding == schema::Padding::VALID ? view::Padding::kValid : view::Padding::kUnknown;
}

view::Activation activation_code(schema::Fused activation) {
  return static_cast<view::Activation>(activation);
}

int32_t type_code(schema::ElementType type) { return view::type_code(to_type(type)); }

int32_t type_code(const OperatorReader& reader, const std::vector<ir::ValueId>& operands) {
  const bool has_last = !operands.empty() && operands.back() != ir::kAbsent;
  return has_last ? view::type_code(reader.value(operands.back()).type) : 0;
}

// For a struct whose fields are all of one width.
template <class Field, class... Values>
void set_fields(view::Operator& op, Values... values) {
  op.set_parameters(std::array{static_cast<Field>(values)...});
}

void set_dimensions(view::Operator& op, const flatbuffers::Vector<int32_t>* numbers) {
  struct {
    int32_t dimensions[8];
    int32_t count;
  } fields{};
  op.is_complete = size_of(numbers) <= std::ssize(fields.dimensions);
  if (op.is_complete && numbers != nullptr) {
    fields.count = static_cast<int32_t>(numbers->size());
    std::copy(numbers->begin(), numbers->end(), fields.dimensions);
  }
  op.set_parameters(fields);
}

void record_linear(const OperatorReader& reader, Builtin code, view::Operator& op) {
  if (code == Builtin::CONV_2D) {
    const auto& options = reader.options<schema::ConvOptions>();
    op.set_parameters(view::Convolution{padding_code(options.padding()), options.column_stride(),
                                        options.row_stride(), activation_code(options.activation()),
                                        options.column_dilation(), options.row_dilation(),
                                        type_code(options.bias_type())});
  } else if (code == Builtin::DEPTHWISE_CONV_2D) {
    const auto& options = reader.options<schema::DepthwiseOptions>();
    op.set_parameters(view::Depthwise{padding_code(options.padding()), options.column_stride(),
                                      options.row_stride(), options.depth_multiplier(),
                                      activation_code(options.activation()),
                                      options.column_dilation(), options.row_dilation()});
  } else if (code == Builtin::TRANSPOSE_CONV) {
    const auto& options = reader.options<schema::TransposedConvOptions>();
    set_fields<int32_t>(op, padding_code(options.padding()), options.column_stride(),
                        options.row_stride(), options.activation(), type_code(options.bias_type()));
  } else if (code == Builtin::FULLY_CONNECTED) {
    const auto& options = reader.options<schema::FullyConnectedOptions>();
    op.set_parameters(view::FullyConnected{
        activation_code(options.activation()), options.weights_layout(), options.keep_dimensions(),
        options.asymmetric_inputs(), type_code(options.bias_type())});
  } else if (code == Builtin::BATCH_MATMUL) {
    const auto& options = reader.options<schema::MatMulOptions>();
    set_fields<bool>(op, options.transpose_a(), options.transpose_b(), options.asymmetric_inputs());
  }
}

void record_elementwise(const OperatorReader& reader, Builtin code, view::Operator& op) {
  const auto set_sum = [&](const auto& options) {
    op.set_parameters(
        view::Arithmetic{activation_code(options.activation()), options.power_of_two_scales()});
  };
  switch (code) {
    case Builtin::ADD:
      return set_sum(reader.options<schema::AddOptions>());
    case Builtin::SUB:
      return set_sum(reader.options<schema::SubOptions>());
    case Builtin::MUL:
      return set_fields<int32_t>(op, reader.options<schema::MulOptions>().activation());
    case Builtin::DIV:
      return set_fields<int32_t>(op, reader.options<schema::DivOptions>().activation());
    case Builtin::LEAKY_RELU:
      return set_fields<float>(op, reader.options<schema::LeakyReluOptions>().alpha());
    case Builtin::GELU:
      return set_fields<bool>(op, reader.options<schema::GeluOptions>().approximate());
    case Builtin::CAST:
      return set_fields<int32_t>(op, type_code(reader, reader.inputs()),
                                 type_code(reader, reader.outputs()));
    case Builtin::FAKE_QUANT: {
      const auto& options = reader.options<schema::FakeQuantOptions>();
      const struct {
        float min, max;
        int32_t bits;
        bool narrow_range;
      } fields{options.min(), options.max(), options.bits(), options.narrow_range()};
      return op.set_parameters(fields);
    }
    default:
      return;
  }
}

void record_summarizing(const OperatorReader& reader, Builtin code, view::Operator& op) {
  switch (code) {
    case Builtin::AVERAGE_POOL_2D:
    case Builtin::MAX_POOL_2D:
    case Builtin::L2_POOL_2D: {
      const auto& options = reader.options<schema::PoolOptions>();
      return op.set_parameters(view::Pool{padding_code(options.padding()), options.column_stride(),
                                          options.row_stride(), options.columns(), options.rows(),
                                          activation_code(options.activation())});
    }
    case Builtin::MEAN:
    case Builtin::SUM:
    case Builtin::REDUCE_ALL:
    case Builtin::REDUCE_ANY:
    case Builtin::REDUCE_MAX:
    case Builtin::REDUCE_MIN:
    case Builtin::REDUCE_PROD:
      return set_fields<bool>(op, reader.options<schema::ReduceOptions>().keep_dimensions());
    case Builtin::ARG_MAX:
    case Builtin::ARG_MIN:
    case Builtin::SHAPE:
    case Builtin::UNIQUE:
      return set_fields<int32_t>(op, type_code(reader, reader.outputs()));
    case Builtin::CUMSUM: {
      const auto& options = reader.options<schema::CumsumOptions>();
      return set_fields<bool>(op, options.exclusive(), options.reverse());
    }
    case Builtin::SOFTMAX:
      return set_fields<float>(op, reader.options<schema::SoftmaxOptions>().beta());
    case Builtin::L2_NORMALIZATION:
      return set_fields<int32_t>(op, reader.options<schema::L2NormOptions>().activation());
    case Builtin::LOCAL_RESPONSE_NORMALIZATION: {
      const auto& options = reader.options<schema::LocalResponseNormOptions>();
      const struct {
        int32_t radius;
        float bias, alpha, beta;
      } fields{options.radius(), options.bias(), options.alpha(), options.beta()};
      return op.set_parameters(fields);
    }
    default:
      return;
  }
}

void record_moving(const OperatorReader& reader, Builtin code, view::Operator& op) {
  const auto set_resize = [&](const auto& options) {
    set_fields<bool>(op, options.align_corners(), options.half_pixel_centers());
  };
  const auto set_stack = [&](const auto& options) {
    set_fields<int32_t>(op, options.count(), options.axis());
  };
  switch (code) {
    case Builtin::RESIZE_BILINEAR:
      return set_resize(reader.options<schema::BilinearOptions>());
    case Builtin::RESIZE_NEAREST_NEIGHBOR:
      return set_resize(reader.options<schema::NearestOptions>());
    case Builtin::PACK:
      return set_stack(reader.options<schema::PackOptions>());
    case Builtin::UNPACK:
      return set_stack(reader.options<schema::UnpackOptions>());
    case Builtin::RESHAPE:
      return set_dimensions(op, reader.options<schema::ReshapeOptions>().shape());
    case Builtin::SQUEEZE:
      return set_dimensions(op, reader.options<schema::SqueezeOptions>().axes());
    case Builtin::SPLIT:
    case Builtin::SPLIT_V:
      return set_fields<int32_t>(op, reader.outputs().size());
    case Builtin::SPACE_TO_DEPTH:
      return set_fields<int32_t>(op, reader.options<schema::SpaceToDepthOptions>().block());
    case Builtin::DEPTH_TO_SPACE:
      return set_fields<int32_t>(op, reader.options<schema::DepthToSpaceOptions>().block());
    case Builtin::ONE_HOT:
      return set_fields<int32_t>(op, reader.options<schema::OneHotOptions>().axis());
    case Builtin::MIRROR_PAD:
      return set_fields<int32_t>(op,
                                 reader.options<schema::MirrorPadOptions>().repeats_edge() ? 2 : 1);
    case Builtin::SPARSE_TO_DENSE:
      // Whether to validate the indices, which changes no result.
      return set_fields<bool>(op, false);
    case Builtin::CONCATENATION: {
      const auto& options = reader.options<schema::ConcatenationOptions>();
      return op.set_parameters(
          view::Concatenation{options.axis(), activation_code(options.activation())});
    }
    case Builtin::GATHER: {
      const auto& options = reader.options<schema::GatherOptions>();
      return set_fields<int32_t>(op, options.axis(), options.batch_dimensions());
    }
    case Builtin::REVERSE_SEQUENCE: {
      const auto& options = reader.options<schema::ReverseSequenceOptions>();
      return set_fields<int32_t>(op, options.sequence_axis(), options.batch_axis());
    }
    case Builtin::STRIDED_SLICE: {
      const auto& options = reader.options<schema::StridedSliceOptions>();
      return op.set_parameters(view::StridedSlice{options.begin_mask(), options.end_mask(),
                                                  options.ellipsis_mask(), options.new_axis_mask(),
                                                  options.shrink_mask(), options.end_is_offset()});
    }
    default:
      return;
  }
}

}  // namespace

void record_parameters(const OperatorReader& reader, view::Operator& op) {
  const auto code = static_cast<Builtin>(op.code);
  const OperatorRow* row = find_operator(op.name, false);
  // Those with handles are control flow and variables, and an LSTM's state is in variables.
  op.is_complete = row != nullptr && !row->takes_handles && code != Builtin::CALL_ONCE &&
                   !reader.has_spliced() && code != Builtin::UNIDIRECTIONAL_SEQUENCE_LSTM;
  for (const auto record : {record_linear, record_elementwise, record_summarizing, record_moving}) {
    record(reader, code, op);
  }
}

}  // namespace npu::tflite
