#include "tensor.h"

#include <cstring>

namespace nif {
namespace {

constexpr std::string_view kTensorModule = "Elixir.CixP1.Tensor";
constexpr std::string_view kTypespecModule = "Elixir.CixP1.Typespec";

// Nx's spelling: the letters of the short name, and the width.
Term type_tuple(ErlNifEnv* env, npu_type type) {
  if (type == NPU_TYPE_TOKEN) return atom(env, "token");
  const std::string_view name = npu_type_name(type);
  const std::string_view kind =
      type == NPU_TYPE_F8E4M3FN ? "f8_e4m3fn" : name.substr(0, name.find_first_of("0123456789"));
  return pair(env, atom(env, kind), npu_type_bits(type));
}

int64_t read_dimension(ErlNifEnv* env, Term term) {
  return is_atom(env, term, "nil") ? -1 : read_integer(env, term, 0, INT64_MAX);
}

void expect_struct(ErlNifEnv* env, Term term, std::string_view module, const char* expected) {
  if (enif_is_map(env, term.raw) == 0 || !is_atom(env, field(env, term, "__struct__"), module)) {
    throw BadTerm(env, term, expected);
  }
}

size_t flat_size(npu_type type, size_t count) {
  const auto length = static_cast<int64_t>(count);
  return byte_size(type, {&length, 1});
}

}  // namespace

npu_tensor Typespec::view(std::span<const unsigned char> data) const {
  npu_tensor tensor = NPU_INIT(npu_tensor);
  tensor.data = data.data();
  tensor.size = data.size();
  tensor.type = type;
  tensor.rank = static_cast<int32_t>(shape.size());
  tensor.shape = shape.data();
  return tensor;
}

npu_descriptor Descriptor::view() const {
  // A null shape means "left out", so a scalar's must point somewhere.
  static constexpr int64_t kScalar = 0;
  npu_descriptor descriptor = NPU_INIT(npu_descriptor);
  descriptor.name = name.empty() ? nullptr : name.c_str();
  descriptor.type = type;
  descriptor.rank = -1;
  if (shape) {
    descriptor.rank = static_cast<int32_t>(shape->size());
    descriptor.shape = shape->empty() ? &kScalar : shape->data();
  }
  descriptor.scale = scale;
  descriptor.zero_point = zero_point;
  if (has_raw) descriptor.flags = NPU_DESCRIPTOR_HAS_RAW;
  descriptor.axis = axis;
  descriptor.axis_count = static_cast<uint32_t>(axis_scales.size());
  descriptor.axis_scales = axis_scales.data();
  descriptor.axis_zero_points = axis_zero_points.data();
  return descriptor;
}

Type read(ErlNifEnv* env, Term term, As<Type> /*as*/) {
  const bool named = enif_is_atom(env, term.raw) != 0;
  for (npu_type type = 1; npu_type_name(type) != nullptr; ++type) {
    const Term spelling = named ? atom(env, npu_type_name(type)) : type_tuple(env, type);
    if (enif_is_identical(term.raw, spelling.raw) != 0) return {type};
  }
  throw BadTerm(env, term, "an element type");
}

Typespec read(ErlNifEnv* env, Term term, As<Typespec> /*as*/) {
  expect_struct(env, term, kTypespecModule, "a CixP1.Typespec");
  Typespec typespec{decode<Type>(env, field(env, term, "type")).code, {}};
  const Term shape = field(env, term, "shape");
  const auto dimensions = tuple_items(env, shape);
  if (!dimensions) throw BadTerm(env, shape, "a shape as a tuple");
  for (const ERL_NIF_TERM size : *dimensions) typespec.shape.push_back(read_dimension(env, {size}));
  return typespec;
}

Tensor read(ErlNifEnv* env, Term term, As<Tensor> /*as*/) {
  if (enif_is_binary(env, term.raw) != 0) return {{}, decode<Binary>(env, term)};
  expect_struct(env, term, kTensorModule, "a binary or a CixP1.Tensor");
  return {decode<Typespec>(env, field(env, term, "typespec")),
          decode<Binary>(env, field(env, term, "data"))};
}

Descriptor read(ErlNifEnv* env, Term term, As<Descriptor> /*as*/) {
  Descriptor descriptor;
  descriptor.name = field_or<std::string>(env, term, "name", {});
  descriptor.type = field_or<Type>(env, term, "data_type", {}).code;
  if (const auto sizes = decode<std::optional<std::vector<Term>>>(env, field(env, term, "shape"))) {
    auto& shape = descriptor.shape.emplace();
    for (const Term size : *sizes) shape.push_back(read_dimension(env, size));
  }
  descriptor.scale = static_cast<float>(field_or<double>(env, term, "scale", 0));
  descriptor.zero_point = field_or<int32_t>(env, term, "zero_point", 0);
  descriptor.has_raw = !is_atom(env, field(env, term, "raw_scale"), "nil");
  descriptor.axis = field_or<int32_t>(env, term, "axis", 0);
  for (const double scale : field_or<std::vector<double>>(env, term, "axis_scales", {})) {
    descriptor.axis_scales.push_back(static_cast<float>(scale));
  }
  const size_t count = descriptor.axis_scales.size();
  descriptor.axis_zero_points =
      field_or(env, term, "axis_zero_points", std::vector(count, descriptor.zero_point));
  if (descriptor.axis_zero_points.size() != count) {
    throw Failure(NPU_INVALID_ARGUMENT, std::to_string(count) +
                                            " axis_scales need as many axis_zero_points, got " +
                                            std::to_string(descriptor.axis_zero_points.size()));
  }
  return descriptor;
}

Term make_typespec(ErlNifEnv* env, npu_type type, std::span<const int64_t> shape) {
  std::vector<ERL_NIF_TERM> sizes;
  for (const auto& size : negative_as_nil(shape)) sizes.push_back(encode(env, size).raw);
  const Term tuple{enif_make_tuple_from_array(env, sizes.data(), sizes.size())};
  return Map(env, kTypespecModule).put("type", type_tuple(env, type)).put("shape", tuple).term();
}

Term make_tensor(ErlNifEnv* env, Term data, npu_type type, std::span<const int64_t> shape) {
  const Term typespec = make_typespec(env, type, shape);
  return Map(env, kTensorModule).put("data", data).put("typespec", typespec).term();
}

Term make_descriptor(ErlNifEnv* env, const npu_descriptor& descriptor) {
  const Term nil = atom(env, "nil");
  const char* type = npu_type_name(descriptor.type);
  const Term shape =
      descriptor.rank < 0
          ? nil
          : encode(env, negative_as_nil({descriptor.shape, static_cast<size_t>(descriptor.rank)}));
  Map map(env);
  map.put("id", descriptor.id)
      .put("name", descriptor.name)
      .put("data_type", type != nullptr ? atom(env, type) : encode(env, descriptor.vendor_type))
      .put("shape", shape)
      .put("size", descriptor.size)
      .put("scale", descriptor.scale)
      .put("zero_point", descriptor.zero_point);
  if ((descriptor.flags & NPU_DESCRIPTOR_HAS_RAW) != 0) {
    map.put("raw_scale", descriptor.raw_scale).put("raw_zero_point", descriptor.raw_zero_point);
  }
  if (descriptor.axis_count > 0) {
    map.put("axis", descriptor.axis)
        .put("axis_scales", std::span(descriptor.axis_scales, descriptor.axis_count))
        .put("axis_zero_points", std::span(descriptor.axis_zero_points, descriptor.axis_count));
  }
  return map.term();
}

size_t byte_size(npu_type type, std::span<const int64_t> shape) {
  size_t size = 0;
  check(npu_type_byte_size(type, shape.data(), static_cast<int32_t>(shape.size()), &size));
  return size;
}

// The VM has no call that tells, but each reading of any other binary makes a new copy.
bool binary_readable_in_place(ErlNifEnv* env, Binary binary) {
  const auto first = binary.bytes(env);
  return binary.bytes(env).data() == first.data();
}

Term binary_copy(ErlNifEnv* env, Binary binary) {
  const auto bytes = binary.bytes(env);
  return copy_to_binary(env, bytes.data(), bytes.size());
}

std::vector<Term> type_table(ErlNifEnv* env) {
  std::vector<Term> table;
  for (npu_type type = 1; npu_type_name(type) != nullptr; ++type) {
    table.push_back(pair(env, atom(env, npu_type_name(type)), type_tuple(env, type)));
  }
  return table;
}

size_t typespec_byte_size(ErlNifEnv* /*env*/, const Typespec& typespec) {
  return byte_size(typespec.type, typespec.shape);
}

Term tensor_quantize(ErlNifEnv* env, const Descriptor& descriptor, Binary real) {
  const auto bytes = real.bytes(env);
  if (bytes.size() % sizeof(float) != 0) {
    throw Failure(NPU_INVALID_INPUT, "real values are f32, of 4 bytes each, got " +
                                         std::to_string(bytes.size()) + " bytes");
  }
  const size_t count = bytes.size() / sizeof(float);
  const void* values = bytes.data();
  std::vector<float> aligned;
  if (count > 0 && reinterpret_cast<uintptr_t>(values) % alignof(float) != 0) {
    aligned.resize(count);
    values = std::memcpy(aligned.data(), values, bytes.size());
  }
  const npu_descriptor view = descriptor.view();
  Buffer data(flat_size(descriptor.type, count));
  check(npu_quantize(&view, static_cast<const float*>(values), count, data.data(), data.size()));
  return data.into_term(env);
}

Term tensor_dequantize(ErlNifEnv* env, const Descriptor& descriptor, Binary data, size_t count) {
  const auto bytes = data.bytes(env);
  const npu_descriptor view = descriptor.view();
  Buffer real(flat_size(NPU_TYPE_F32, count));
  check(npu_dequantize(&view, bytes.data(), bytes.size(), static_cast<float*>(real.data()), count));
  return real.into_term(env);
}

}  // namespace nif
