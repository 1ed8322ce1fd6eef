#include "formats/onnx/tensor.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ir/ops/compressed.h"
#include "ir/real.h"

namespace npu::onnx {
namespace {

using ir::Type;

static_assert(std::endian::native == std::endian::little, "tensors are copied as they are stored");

struct TypeCode {
  Type type;
  // Only a type that we lack has a name here.
  const char* name = nullptr;
};

constexpr TypeCode kTypeCodes[] = {
    {Type::kNone, "undefined"},
    {Type::kF32},
    {Type::kU8},
    {Type::kS8},
    {Type::kU16},
    {Type::kS16},
    {Type::kS32},
    {Type::kS64},
    {Type::kNone, "string"},
    {Type::kPred},
    {Type::kF16},
    {Type::kF64},
    {Type::kU32},
    {Type::kU64},
    {Type::kC64},
    {Type::kC128},
    {Type::kBF16},
    {Type::kF8E4M3FN},
    {Type::kNone, "float8e4m3fnuz"},
    {Type::kF8E5M2},
    {Type::kNone, "float8e5m2fnuz"},
    {Type::kU4},
    {Type::kS4},
    {Type::kNone, "float4e2m1"},
    {Type::kNone, "float8e8m0"},
    {Type::kU2},
    {Type::kS2},
    {Type::kNone, "float6e2m3"},
    {Type::kNone, "float6e3m2"},
};

ir::Shape constant_shape(const std::vector<int64_t>& dimensions) {
  require(std::ranges::none_of(dimensions, [](int64_t size) { return size < 0; }), "its shape is ",
          dimensions);
  const ir::Shape shape(dimensions);
  ir::check_size(shape);
  return shape;
}

int64_t external_number(std::string_view text, std::string_view role, int64_t fallback) {
  const int64_t number = text.empty() ? fallback : parse_integer(text).value_or(-1);
  require(number >= 0, "the ", role, " of its external data is ", quote(text));
  return number;
}

Buffer read_external(const proto::Tensor& tensor, int64_t size, const formats::Request& request) {
  const int64_t offset = external_number(tensor.offset, "offset", 0);
  const int64_t length = external_number(tensor.length, "length", size);
  require(length == size, "it takes ", size, " bytes, and its external data has ", length);
  return request.read_external({std::string(tensor.location), offset, size});
}

Buffer read_listed(const proto::Tensor& tensor, const ir::Typespec& spec) {
  // Narrow types are listed as packed bytes, and complex ones by their parts.
  const bool is_complex = spec.type == Type::kC64 || spec.type == Type::kC128;
  const int64_t width = std::max<int64_t>(ir::byte_width(spec.type) / (is_complex ? 2 : 1), 1);
  const std::vector<uint64_t> listed = proto::listed_elements(tensor);
  require(std::ssize(listed) * width == spec.byte_size(), "it is ", spec, ", but lists ",
          counted(listed.size(), "number"));
  Buffer data(spec.byte_size());
  for (int64_t index = 0; index < std::ssize(listed); ++index) {
    copy_bytes(data.data() + index * width, &listed[index], width);
  }
  return data;
}

Buffer read_stored(const proto::Tensor& tensor, const ir::Typespec& spec,
                   const formats::Request& request) {
  if (tensor.is_external) return read_external(tensor, spec.byte_size(), request);
  if (!tensor.raw) return read_listed(tensor, spec);
  require(std::ssize(*tensor.raw) == spec.byte_size(), "it is ", spec, " (", spec.byte_size(),
          " bytes), but holds ", tensor.raw->size(), " bytes");
  return (request.may_discard_weights ? Buffer::moved_from : Buffer::copy_of)(tensor.raw->data(),
                                                                              spec.byte_size());
}

ir::Value decode(const proto::Tensor& tensor, const formats::Request& request) {
  ir::Value value = ir::make_value(element_type(tensor.type), constant_shape(tensor.dimensions));
  Buffer data = read_stored(tensor, value, request);
  if (is_half(value.type) &&
      (value.shape.rank() != 2 || value.elements() < ir::Compressed::kLeastWeights)) {
    Buffer widened(value.elements() * int64_t{sizeof(float)});
    ir::to_real(value, {}, data.data(), 0, value.elements(), widened.data<float>());
    data = std::move(widened);
    value.type = Type::kF32;
  } else if (value.type == Type::kPred) {
    for (uint8_t& truth : std::span(data.data<uint8_t>(), data.size())) truth = truth != 0 ? 1 : 0;
  }
  value.data = std::make_shared<Buffer>(std::move(data));
  return value;
}

ir::Value decode(const proto::SparseTensor& tensor, const formats::Request& request) {
  const ir::Value listed = decode(tensor.values, request);
  const ir::Value indices = decode(tensor.indices, request);
  ir::Value dense = ir::make_value(listed.type, constant_shape(tensor.dimensions));
  require_support(ir::bit_width(dense.type) >= 8, "it is sparse, and of type ", dense.type);
  // An element's place is one flat index, or an index for each axis.
  const ir::Shape axes = indices.shape.rank() == 1 ? ir::Shape{dense.elements()} : dense.shape;
  require(indices.type == Type::kS64 && indices.elements() == listed.elements() * axes.rank(),
          "its values are ", listed, ", and its indices ", indices);
  const int64_t width = ir::byte_width(dense.type);
  Buffer data = Buffer::zeros(dense.byte_size());
  const int64_t* index = indices.data->data<int64_t>();
  for (int64_t element = 0; element < listed.elements(); ++element) {
    int64_t place = 0;
    for (const int64_t size : axes) {
      require(*index >= 0 && *index < size, "its index ", *index, " is outside ", dense.shape);
      place = place * size + *index++;
    }
    copy_bytes(data.data() + place * width, listed.data->data() + element * width, width);
  }
  dense.data = std::make_shared<Buffer>(std::move(data));
  return dense;
}

template <class Stored>
ir::Value decode_named(const Stored& tensor, std::string_view name,
                       const formats::Request& request) {
  try {
    return decode(tensor, request);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalidModel) throw;
    fail(error.kind(), "tensor ", quote(name), ": ", error.detail());
  }
}

}  // namespace

Type element_type(int64_t code) {
  require_support(code >= 0 && code < std::ssize(kTypeCodes), "it uses element type ", code);
  const auto& [type, name] = kTypeCodes[code];
  if (name != nullptr) fail(ErrorKind::kUnsupported, "it uses the element type ", name);
  return type;
}

ir::Value read_tensor(const proto::Tensor& tensor, const formats::Request& request) {
  return decode_named(tensor, tensor.name, request);
}

ir::Value read_tensor(const proto::SparseTensor& tensor, const formats::Request& request) {
  return decode_named(tensor, tensor.values.name, request);
}

}  // namespace npu::onnx
