#include "backends/noe/tensor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/printable.h"

namespace npu::noe {
namespace {

using ir::Type;

// These are indexed by libnoe's number. Its 4-bit and 12-bit types come later, and their layouts
// are not published.
constexpr std::array kNoeTypes{Type::kNone, Type::kPred, Type::kU8,  Type::kS8,  Type::kU16,
                               Type::kS16,  Type::kU32,  Type::kS32, Type::kU64, Type::kS64,
                               Type::kF16,  Type::kF32,  Type::kF64, Type::kBF16};

ir::Quantization convert_quantization(const TensorDescriptor& descriptor, Type type) {
  const auto [id, size, scale, zero_point, data_type] = descriptor;
  const bool is_identity = scale == 1 && zero_point == 0;
  // Narrow integers stand for real numbers, such as pixels. Wide ones are indices, unless scaled.
  const bool is_plain = is_identity && (!ir::is_integer(type) || ir::bit_width(type) > 16);
  if (is_plain || scale == 0 || ir::is_float(type) || type == Type::kPred) return {};
  if (!std::isnormal(scale) || scale < 0 || zero_point == INT32_MIN) {
    fail(ErrorKind::kDevice, "libnoe gives tensor ", id, " the scale ", scale,
         " and the zero point ", zero_point, ", which stand for no real numbers");
  }
  return ir::Quantization::per_tensor(1 / scale, -zero_point);
}

}  // namespace

Tensor to_tensor(const TensorDescriptor& descriptor) {
  const Type named =
      descriptor.data_type < kNoeTypes.size() ? kNoeTypes[descriptor.data_type] : Type::kNone;
  const Type type = named == Type::kNone ? Type::kU8 : named;
  if (descriptor.size % ir::byte_width(type) != 0) {
    fail(ErrorKind::kDevice, "libnoe gives tensor ", descriptor.id, " ", descriptor.size,
         " bytes, which is no whole number of ", type);
  }
  const ir::Shape flat{descriptor.size / ir::byte_width(type)};
  ir::check_size(flat);
  return {.id = descriptor.id,
          .value = ir::make_value(type, flat, convert_quantization(descriptor, named)),
          .has_named_type = named != Type::kNone,
          .raw_scale = descriptor.scale,
          .raw_zero_point = descriptor.zero_point,
          .raw_type = descriptor.data_type};
}

void look_up_shape(const Api& api, const std::string& path, Side side, uint32_t index,
                   Tensor& tensor) {
  if (api.get_tensor_shape == nullptr) return;
  std::array<char, 1024> name{};
  std::array<int32_t, limits::kRank> sizes{};
  uint32_t name_size = name.size() - 1;
  uint32_t rank = sizes.size();
  if (api.get_tensor_shape(path.c_str(), side, index, name.data(), &name_size, sizes.data(),
                           &rank) != Status::kSuccess) {
    return;
  }
  const size_t length = strnlen(name.data(), std::min<size_t>(name_size, name.size()));
  tensor.value.name = printable({name.data(), length});

  if (!tensor.has_named_type || rank == 0 || rank > sizes.size()) return;
  ir::Shape shape;
  for (const int32_t size : std::span(sizes).first(rank)) {
    if (size <= 0) return;
    shape.push_back(size);
  }
  if (shape.elements() != tensor.value.elements()) return;
  tensor.value.shape = shape;
  tensor.has_shape = true;
}

}  // namespace npu::noe
