#include "formats/tflite/tensor.h"

#include <algorithm>
#include <iterator>

#include "formats/tflite/sparse.h"
#include "formats/tflite/unread_fields.h"
#include "ir/real.h"

namespace npu::tflite {
namespace {

ir::Quantization read_quantization(const schema::Quantization* source, const ir::Value& value) {
  if (source == nullptr) return {};
  require_support(source->scheme_type() != schema::Scheme::Blockwise,
                  "it is quantized in blocks, which only the weights of FULLY_CONNECTED and "
                  "EMBEDDING_LOOKUP may be");
  require_support(source->scheme_type() == schema::Scheme::NONE,
                  "it is quantized by a custom scheme");
  // Converters leave scales on float tensors, and a lone scale of 0 on ones that have none.
  if (!ir::is_integer(value.type) || size_of(source->scales()) == 0) return {};
  if (source->scales()->size() == 1 && source->scales()->Get(0) == 0) return {};

  ir::Quantization quantization;
  quantization.scales.assign(source->scales()->begin(), source->scales()->end());
  for (const int64_t zero_point : to_integers(source->zero_points())) {
    require(zero_point == static_cast<int32_t>(zero_point), "its zero point is ", zero_point);
    quantization.zero_points.push_back(static_cast<int32_t>(zero_point));
  }
  if (quantization.zero_points.size() <= 1) {
    const int32_t shared = quantization.zero_points.empty() ? 0 : quantization.zero_points[0];
    quantization.zero_points.assign(quantization.scales.size(), shared);
  }
  // Some files give a bias the axis of its weights.
  if (quantization.is_per_axis() && value.shape.rank() != 1) quantization.axis = source->axis();
  return quantization;
}

void widen_to_bytes(File& file, ir::Value& value) {
  ir::check_value(value);
  file.spend(value.elements());
  Buffer wide(value.elements());
  for (int64_t index = 0; index < wide.size(); ++index) {
    wide.data()[index] =
        static_cast<std::byte>(ir::integer_at(value.type, value.data->data(), index));
  }
  value.type = ir::is_signed_integer(value.type) ? ir::Type::kS8 : ir::Type::kU8;
  value.data = std::make_shared<Buffer>(std::move(wide));
}

}  // namespace

ir::Type to_type(schema::ElementType type) {
  using enum ir::Type;
  static constexpr ir::Type kTypes[] = {kF32, kF16, kS32,  kU8,   kS64, kNone,     kPred,  kS16,
                                        kC64, kS8,  kF64,  kC128, kU64, kNone,     kNone,  kU32,
                                        kU16, kS4,  kBF16, kS2,   kU4,  kF8E4M3FN, kF8E5M2};
  const auto index = static_cast<size_t>(type);
  return index < std::size(kTypes) ? kTypes[index] : kNone;
}

ir::Value read_tensor(File& file, const schema::Tensor& tensor) {
  ir::Value value;
  value.name = to_string(tensor.name());
  value.type = to_type(tensor.type());
  require_support(
      value.is_present(), "its type is ",
      tensor.type() <= schema::ElementType::MAX && tensor.type() >= schema::ElementType::MIN
          ? std::string(schema::EnumNameElementType(tensor.type()))
          : cat("number ", static_cast<int>(tensor.type())));
  require_support(tensor.external_buffer() == 0, "its data is in another file");
  const std::string unread = find_unread_field(tensor);
  require_support(unread.empty(), unread);

  const ir::Declaration declared = read_declaration(tensor);
  value.data = file.buffer(tensor.buffer());
  value.shape = value.data || tensor.sparsity() != nullptr ? declared.example : declared.shape;
  require_support(!value.data || !tensor.is_variable(), "it is a variable with stored contents");
  value.quantization = read_quantization(tensor.quantization(), value);
  file.spend_on_entries(File::kBytesPerEntry + std::ssize(value.name) +
                        8 * std::ssize(value.quantization.scales));
  if (tensor.sparsity() != nullptr) {
    file.spend(value.byte_size());
    value.data = expand_sparse(*tensor.sparsity(), value);
  }
  if (value.data && ir::bit_width(value.type) < 8) widen_to_bytes(file, value);
  return value;
}

ir::Value as_symmetric_weights(ir::Value weights) {
  if (weights.type == ir::Type::kU8) weights.type = ir::Type::kS8;
  std::ranges::fill(weights.quantization.zero_points, 0);
  return weights;
}

ir::Declaration read_declaration(const schema::Tensor& tensor) {
  ir::Declaration declaration;
  declaration.example = ir::Shape(to_integers(tensor.shape()));
  ir::check_size(declaration.example);
  declaration.shape = declaration.example;
  const std::vector<int64_t> dynamic_shape = to_integers(tensor.dynamic_shape());
  if (std::ssize(dynamic_shape) == declaration.shape.rank()) {
    for (int axis = 0; axis < declaration.shape.rank(); ++axis) {
      if (dynamic_shape[axis] == ir::kDynamic) declaration.shape[axis] = ir::kDynamic;
    }
  }
  return declaration;
}

}  // namespace npu::tflite
