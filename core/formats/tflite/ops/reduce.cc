#include "ir/ops/reduce.h"

#include "formats/tflite/operator_reader.h"
#include "ir/ops/fourier.h"
#include "ir/ops/normalize.h"

namespace npu::tflite {
namespace {

template <ir::ReduceFunction kFunction>
void import_reduction(OperatorReader& reader) {
  reader.emit(ir::kReduce,
              ir::Reduce{kFunction, reader.options<schema::ReduceOptions>().keep_dimensions()});
}

template <ir::ReduceFunction kFunction>
void import_logical_reduction(OperatorReader& reader) {
  const ir::Type type = reader.value(reader.input(0)).type;
  require(type == ir::Type::kPred, "its input is ", type, ", not pred");
  import_reduction<kFunction>(reader);
}

template <bool kSmallest>
void import_arg_reduce(OperatorReader& reader) {
  reader.emit(ir::kArgReduce, ir::ArgReduce{kSmallest});
}

void import_cumulative_sum(OperatorReader& reader) {
  const auto& options = reader.options<schema::CumsumOptions>();
  reader.emit(ir::kCumulativeSum, ir::CumulativeSum{options.exclusive(), options.reverse()});
}

void import_fourier(OperatorReader& reader) {
  reader.emit(ir::kFourier, ir::Fourier{.one_sided = true, .of_images = true});
}

void import_softmax(OperatorReader& reader) {
  reader.emit(ir::kSoftmax, ir::Softmax{reader.options<schema::SoftmaxOptions>().beta()});
}

void import_l2_normalize(OperatorReader& reader) {
  require_support(reader.options<schema::L2NormOptions>().activation() == schema::Fused::NONE,
                  "it has a fused activation");
  reader.emit(ir::kL2Normalize);
}

void import_local_response(OperatorReader& reader) {
  const auto& options = reader.options<schema::LocalResponseNormOptions>();
  reader.emit(ir::kLocalResponseNormalize,
              ir::LocalResponse{options.radius(), options.bias(), options.alpha(), options.beta()});
}

}  // namespace

OperatorRows reduce_operators() {
  const char* const numbers = "f32, u8, s8, s16, s32, s64";
  const char* const ordered = "f32, u8, s8, s16, s32, s64, pred";
  return {
      {"MEAN", numbers, import_reduction<ir::ReduceFunction::kMean>},
      {"SUM", numbers, import_reduction<ir::ReduceFunction::kSum>},
      {"REDUCE_PROD", numbers, import_reduction<ir::ReduceFunction::kProduct>},
      {"REDUCE_MAX", ordered, import_reduction<ir::ReduceFunction::kMax>},
      {"REDUCE_MIN", ordered, import_reduction<ir::ReduceFunction::kMin>},
      {"REDUCE_ANY", "pred", import_logical_reduction<ir::ReduceFunction::kMax>},
      {"REDUCE_ALL", "pred", import_logical_reduction<ir::ReduceFunction::kMin>},
      {"CUMSUM", "f32, s32, s64", import_cumulative_sum},
      {"ARG_MAX", ordered, import_arg_reduce<false>},
      {"ARG_MIN", ordered, import_arg_reduce<true>},
      {"TOPK_V2", ordered, import_as<ir::kTopK>},
      {"SOFTMAX", "f32, u8, s8, s16; 8 bits to s16", import_softmax},
      {"LOG_SOFTMAX", "f32, u8, s8", import_as<ir::kLogSoftmax>},
      {"L2_NORMALIZATION", "f32, u8, s8", import_l2_normalize},
      {"LOCAL_RESPONSE_NORMALIZATION", "f32", import_local_response},
      {"RFFT2D", "f32; lengths are powers of 2", import_fourier},
  };
}

}  // namespace npu::tflite
