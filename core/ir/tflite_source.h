#pragma once

// A .tflite's main subgraph as TFLite's interpreter holds it, which is what a delegate is shown.
// The importer writes it and the delegate back end reads it. Enums have the interpreter's numbers,
// which are not always the file's.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace npu::ir {

// The codes that are told apart outside the importer.
enum class TfliteCode : int32_t {
  kAdd = 0,
  kAveragePool = 1,
  kConcatenation = 2,
  kConvolution = 3,
  kDepthwiseConvolution = 4,
  kFullyConnected = 9,
  kL2Pool = 12,
  kMaxPool = 17,
  kMul = 18,
  kReshape = 22,
  kCustom = 32,
  kSub = 41,
  kStridedSlice = 45,
  kDelegate = 51,
};

enum class TflitePadding : int32_t { kUnknown, kSame, kValid };
enum class TfliteActivation : int32_t { kNone, kRelu, kReluMinus1To1, kRelu6, kTanh, kSignBit };

// 0 for a type that TFLite lacks.
inline int32_t tflite_type(Type type) {
  using enum Type;
  // The gaps are strings, resources and variants.
  constexpr Type kByCode[] = {kNone, kF32, kS32,  kU8,  kS64,  kNone, kPred, kS16, kC64, kS8,
                              kF16,  kF64, kC128, kU64, kNone, kNone, kU32,  kU16, kS4,  kBF16};
  const Type* found = std::find(std::begin(kByCode), std::end(kByCode), type);
  return found == std::end(kByCode) ? 0 : static_cast<int32_t>(found - kByCode);
}

// The `builtin_data` of the operators whose options decide whether a delegate may have them.
struct TfliteConvolution {
  TflitePadding padding;
  int32_t column_stride, row_stride;
  TfliteActivation activation;
  int32_t column_dilation, row_dilation;
  int32_t bias_type;
};
struct TfliteDepthwise {
  TflitePadding padding;
  int32_t column_stride, row_stride;
  int32_t depth_multiplier;
  TfliteActivation activation;
  int32_t column_dilation, row_dilation;
};
struct TflitePool {
  TflitePadding padding;
  int32_t column_stride, row_stride;
  int32_t columns, rows;
  TfliteActivation activation;
  int32_t computed_padding[4];
};
struct TfliteFullyConnected {
  TfliteActivation activation;
  int32_t weights_layout;
  bool keep_dimensions, asymmetric_inputs;
  int32_t bias_type;
};
// ADD and SUB. MUL, DIV and L2_NORMALIZATION have only the first field.
struct TfliteArithmetic {
  TfliteActivation activation;
  bool power_of_two_scales;
};
struct TfliteConcatenation {
  int32_t axis;
  TfliteActivation activation;
};
struct TfliteStridedSlice {
  int32_t begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_mask;
  bool end_is_offset;
};

static_assert(offsetof(TfliteConvolution, activation) == 12 && sizeof(TfliteConvolution) == 28);
static_assert(offsetof(TfliteDepthwise, activation) == 16 && sizeof(TfliteDepthwise) == 28);
static_assert(offsetof(TflitePool, activation) == 20 && sizeof(TflitePool) == 40);
static_assert(offsetof(TfliteFullyConnected, asymmetric_inputs) == 9 &&
              offsetof(TfliteFullyConnected, bias_type) == 12);
static_assert(offsetof(TfliteStridedSlice, end_is_offset) == 20);

struct TfliteOperator {
  // A builtin's name in the schema, or a custom operator's own.
  std::string name;
  TfliteCode code = TfliteCode::kCustom;
  int32_t version = 1;
  // The file's tensor indices, which are also their values' ids.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // Its `builtin_data`, in a block with zeros for the fields that later versions may add.
  Constant parameters;
  std::vector<std::byte> custom_options;
  // False if it has options that we do not read, or that refer to other subgraphs.
  bool is_complete = true;
  // It was lowered onto the graph's nodes [first_node, end_node).
  size_t first_node = 0;
  size_t end_node = 0;

  template <class Parameters>
  void set_parameters(const Parameters& fields) {
    constexpr size_t kBlockBytes = 64;
    static_assert(sizeof fields <= kBlockBytes);
    parameters = std::make_shared<Buffer>(Buffer::zeros(kBlockBytes));
    copy_bytes(parameters->data(), &fields, sizeof fields);
  }
  template <class Parameters>
  const Parameters& parameters_as() const {
    return *parameters->data<Parameters>();
  }
};

struct TfliteSource {
  std::vector<TfliteOperator> operators;
  std::map<std::string, Constant> metadata;
};

}  // namespace npu::ir
