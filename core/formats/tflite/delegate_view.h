#pragma once

// A .tflite's main subgraph as TFLite's interpreter holds it, which is what a delegate is shown.
// The importer writes it only when a model is loaded for a delegate. Enums have the interpreter's
// numbers, which are not always the file's.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace npu::tflite {

class OperatorReader;

namespace view {

// The codes that are told apart outside the importer.
enum class Code : int32_t {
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

enum class Padding : int32_t { kUnknown, kSame, kValid };
enum class Activation : int32_t { kNone, kRelu, kReluMinus1To1, kRelu6, kTanh, kSignBit };

// 0 for a type that TFLite lacks.
inline int32_t type_code(ir::Type type) {
  using enum ir::Type;
  // The gaps are strings, resources and variants.
  constexpr ir::Type kByCode[] = {kNone, kF32, kS32,  kU8,  kS64,  kNone, kPred, kS16, kC64, kS8,
                                  kF16,  kF64, kC128, kU64, kNone, kNone, kU32,  kU16, kS4,  kBF16};
  const ir::Type* found = std::find(std::begin(kByCode), std::end(kByCode), type);
  return found == std::end(kByCode) ? 0 : static_cast<int32_t>(found - kByCode);
}

// The `builtin_data` of the operators whose options decide whether a delegate may have them.
struct Convolution {
  Padding padding;
  int32_t column_stride, row_stride;
  Activation activation;
  int32_t column_dilation, row_dilation;
  int32_t bias_type;
};
struct Depthwise {
  Padding padding;
  int32_t column_stride, row_stride;
  int32_t depth_multiplier;
  Activation activation;
  int32_t column_dilation, row_dilation;
};
struct Pool {
  Padding padding;
  int32_t column_stride, row_stride;
  int32_t columns, rows;
  Activation activation;
  int32_t computed_padding[4];
};
struct FullyConnected {
  Activation activation;
  int32_t weights_layout;
  bool keep_dimensions, asymmetric_inputs;
  int32_t bias_type;
};
// ADD and SUB. MUL, DIV and L2_NORMALIZATION have only the first field.
struct Arithmetic {
  Activation activation;
  bool power_of_two_scales;
};
struct Concatenation {
  int32_t axis;
  Activation activation;
};
struct StridedSlice {
  int32_t begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_mask;
  bool end_is_offset;
};

static_assert(offsetof(Convolution, activation) == 12 && sizeof(Convolution) == 28);
static_assert(offsetof(Depthwise, activation) == 16 && sizeof(Depthwise) == 28);
static_assert(offsetof(Pool, activation) == 20 && sizeof(Pool) == 40);
static_assert(offsetof(FullyConnected, asymmetric_inputs) == 9 &&
              offsetof(FullyConnected, bias_type) == 12);
static_assert(offsetof(StridedSlice, end_is_offset) == 20);

struct Operator {
  // The IR writes each value once. So where a custom operator keeps state in a tensor, or writes
  // one that a later operator writes too, its node uses other values than the tensor's own.
  struct Version {
    ir::ValueId tensor;
    // It is absent unless the operator reads the tensor.
    ir::ValueId before;
    ir::ValueId after;
  };

  // A builtin's name in the schema, or a custom operator's own.
  std::string name;
  Code code = Code::kCustom;
  int32_t version = 1;
  // The file's tensor indices, which are also their values' ids.
  std::vector<ir::ValueId> inputs;
  std::vector<ir::ValueId> outputs;
  // Its `builtin_data`, in a block with zeros for the fields that later versions may add.
  ir::Constant parameters;
  std::vector<std::byte> custom_options;
  // False if it has options that we do not read, or that refer to other subgraphs.
  bool is_complete = true;
  // It was lowered onto the graph's nodes [first_node, end_node).
  size_t first_node = 0;
  size_t end_node = 0;
  std::vector<Version> versions;

  ir::ValueId read_from(ir::ValueId tensor) const {
    for (const Version& version : versions) {
      if (version.tensor == tensor && version.before != ir::kAbsent) return version.before;
    }
    return tensor;
  }
  ir::ValueId written_to(ir::ValueId tensor) const {
    const auto found = std::ranges::find(versions, tensor, &Version::tensor);
    return found != versions.end() ? found->after : tensor;
  }
  ir::ValueId tensor_of(ir::ValueId value) const {
    for (const Version& version : versions) {
      if (version.before == value || version.after == value) return version.tensor;
    }
    return value;
  }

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

}  // namespace view

// Restates a builtin operator's options as the C struct that TFLite hands to delegates.
void record_parameters(const OperatorReader& reader, view::Operator& op);

struct DelegateView {
  std::vector<view::Operator> operators;
  std::map<std::string, ir::Constant> metadata;
};

}  // namespace npu::tflite
