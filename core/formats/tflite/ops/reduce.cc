#include "ir/ops/reduce.h"

#include "formats/tflite/operator_reader.h"
#include "ir/ops/fourier.h"
#include "ir/ops/normalize.h"

namespace npu::tflite {
namespace {

template <const ir::Op& kOp>
void import_reduction(OperatorReader& reader) {
  reader.emit(kOp, ir::Reduce{reader.options<schema::ReduceOptions>().keep_dimensions()});
}

template <const ir::Op& kOp>
void import_logical_reduction(OperatorReader& reader) {
  const ir::Type type = reader.value(reader.input(0)).type;
  require(type == ir::Type::kPred, "its input is ", type, ", not pred");
  import_reduction<kOp>(reader);
}

void import_cumulative_sum(OperatorReader& reader) {
  const auto& options = reader.options<schema::CumsumOptions>();
  reader.emit(ir::kCumulativeSum, ir::CumulativeSum{options.exclusive(), options.reverse()});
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
      {"MEAN", numbers, import_reduction<ir::kMean>},
      {"SUM", numbers, import_reduction<ir::kReduceSum>},
      {"REDUCE_PROD", numbers, import_reduction<ir::kReduceProduct>},
      {"REDUCE_MAX", ordered, import_reduction<ir::kReduceMax>},
      {"REDUCE_MIN", ordered, import_reduction<ir::kReduceMin>},
      {"REDUCE_ANY", "pred", import_logical_reduction<ir::kReduceMax>},
      {"REDUCE_ALL", "pred", import_logical_reduction<ir::kReduceMin>},
      {"CUMSUM", "f32, s32, s64", import_cumulative_sum},
      {"ARG_MAX", ordered, import_as<ir::kArgMax>},
      {"ARG_MIN", ordered, import_as<ir::kArgMin>},
      {"TOPK_V2", ordered, import_as<ir::kTopK>},
      {"SOFTMAX", "f32, u8, s8, s16; 8 bits to s16", import_softmax},
      {"LOG_SOFTMAX", "f32, u8, s8", import_as<ir::kLogSoftmax>},
      {"L2_NORMALIZATION", "f32, u8, s8", import_l2_normalize},
      {"LOCAL_RESPONSE_NORMALIZATION", "f32", import_local_response},
      {"RFFT2D", "f32; lengths are powers of 2", import_as<ir::kRealFourier>},
  };
}

}  // namespace npu::tflite
