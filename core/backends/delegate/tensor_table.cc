#include "backends/delegate/tensor_table.h"

#include <utility>

namespace npu::delegate {
namespace {

constexpr size_t kMostAddedTensors = 16384;
// Teflon reads a fixed length from shapes and paddings, and XNNPACK reads past any tensor's end.
constexpr int64_t kSlackBytes = 64;

ir::Type type_from_code(int32_t code) {
  for (auto type = ir::Type::kPred; code != tfl::kNoType && type < ir::Type::kToken;
       type = static_cast<ir::Type>(static_cast<int>(type) + 1)) {
    if (tflite::view::type_code(type) == code) return type;
  }
  fail(ErrorKind::kDevice, "a tensor of type ", code, " has no size");
}

}  // namespace

TensorTable::TensorTable(const Network& network, Kind kind) {
  const std::vector<ir::Value>& values = network.values;
  static const ir::Value& blank = *new ir::Value;
  tensors_.reserve(1 + values.size() + kMostAddedTensors);
  describe(tensors_.emplace_back(), blank);
  for (const ir::Value& value : values) {
    describe(tensors_.emplace_back(), can_show(value, kind) ? value : blank);
  }
  for (const Operation& operation : network.operations) {
    for (const auto& version : operation.shown.versions) {
      if (version.before == ir::kAbsent) continue;
      at(version.tensor).is_variable = true;
      at(version.tensor).allocation_type = tfl::Allocation::kPersistent;
    }
  }
}

TensorTable::~TensorTable() {
  for (const tfl::Tensor& tensor : tensors_) {
    std::free(tensor.dims);
    if (tensor.allocation_type == tfl::Allocation::kDynamic) std::free(tensor.data);
  }
}

void TensorTable::describe(tfl::Tensor& tensor, const ir::Value& value) {
  tensor.type = tflite::view::type_code(value.type);
  tensor.dims = make_array(value.shape).release();
  tensor.name = value.name.c_str();
  tensor.buffer_handle = tfl::kNoHandle;

  // Early Teflon reads the first scale and zero point even of a tensor that says it has none.
  const ir::Quantization pairs =
      value.is_quantized() ? value.quantization : ir::Quantization::per_tensor(1, 0);
  Quantization& kept = quantizations_.emplace_back();
  kept.scales = make_array<float>(pairs.scales);
  kept.zero_points = make_array(pairs.zero_points);
  kept.shown = {kept.scales.get(), kept.zero_points.get(), pairs.axis};
  tensor.quantization = &kept.shown;
  tensor.scheme = value.is_quantized() ? tfl::Scheme::kAffine : tfl::Scheme::kNone;
  if (value.is_quantized() && !pairs.is_per_axis()) {
    tensor.scale = value.scale();
    tensor.zero_point = value.zero_point();
  }

  if (!value.is_present()) return;
  tensor.bytes = value.byte_size();
  tensor.allocation_type = value.data ? tfl::Allocation::kConstant : tfl::Allocation::kArena;
  if (!value.data) return;
  if (value.data->size() >= kSlackBytes) {
    tensor.data = value.data->data();
    bytes_ += value.data->size();
  } else {
    allocate(tensor);
    copy_bytes(tensor.data, value.data->data(), value.data->size());
  }
}

tfl::Tensor& TensorTable::at(int64_t index) {
  if (index < 0 || index >= std::ssize(all())) {
    fail(ErrorKind::kDevice, "there is no tensor ", index, " among ", all().size());
  }
  return all()[index];
}

int32_t TensorTable::add(int count) {
  if (count < 0 || tensors_.size() + count > tensors_.capacity()) {
    fail(ErrorKind::kLimit, "a delegate may add ", kMostAddedTensors, " tensors in all");
  }
  const auto first = static_cast<int32_t>(all().size());
  tensors_.resize(tensors_.size() + count, {.buffer_handle = tfl::kNoHandle});
  return first;
}

void TensorTable::resize(tfl::Tensor& tensor, OwnedArray<int32_t> dims) {
  // As TFLite does, we take it that a tensor may be given its own array.
  if (tensor.dims == dims.get()) tensor.dims = nullptr;
  const std::vector<int64_t> sizes(std::as_const(*dims).begin(), dims->end());
  const ir::Typespec spec{type_from_code(tensor.type), ir::Shape(sizes)};
  ir::check_size(spec.shape);
  if (!spec.shape.is_fixed() || tensor.allocation_type == tfl::Allocation::kConstant) {
    fail(ErrorKind::kDevice, "a constant or a negative size in resizing a tensor to ", spec);
  }

  const auto bytes = static_cast<size_t>(spec.byte_size());
  const bool has_grown = bytes > tensor.bytes;
  if (tensor.allocation_type == tfl::Allocation::kDynamic) {
    void* moved = std::realloc(tensor.data, bytes + kSlackBytes);
    if (moved == nullptr) throw std::bad_alloc();
    tensor.data = moved;
  } else if (tensor.data != nullptr ? has_grown
                                    : tensor.allocation_type == tfl::Allocation::kReadOnly) {
    tensor.data = allocate(bytes);
  }
  tensor.bytes = bytes;
  std::free(std::exchange(tensor.dims, dims.release()));
}

void TensorTable::allocate(tfl::Tensor& tensor) {
  if (tensor.data != nullptr || tensor.allocation_type == tfl::Allocation::kDynamic) return;
  tensor.data = allocate(tensor.bytes);
}

void* TensorTable::allocate(size_t bytes) {
  if (bytes > limits::kBufferBytes) fail(ErrorKind::kLimit, bytes, " bytes are too many");
  bytes_ += static_cast<int64_t>(bytes);
  return memory_.emplace_back(Buffer::zeros(static_cast<int64_t>(bytes) + kSlackBytes)).data();
}

}  // namespace npu::delegate
