#include "tensor.h"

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

void expect_struct(ErlNifEnv* env, Term term, std::string_view module, const char* expected) {
  if (enif_is_map(env, term.raw) == 0 || !is_atom(env, field(env, term, "__struct__"), module)) {
    throw BadTerm(env, term, expected);
  }
}

Term make_typespec(ErlNifEnv* env, npu_type type, std::span<const int64_t> shape) {
  std::vector<ERL_NIF_TERM> sizes;
  for (const auto& size : negative_as_nil(shape)) sizes.push_back(encode(env, size).raw);
  const Term tuple{enif_make_tuple_from_array(env, sizes.data(), sizes.size())};
  return Map(env, kTypespecModule).put("type", type_tuple(env, type)).put("shape", tuple).term();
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

Type read(ErlNifEnv* env, Term term, As<Type> /*as*/) {
  const bool named = enif_is_atom(env, term.raw) != 0;
  for (npu_type type = 1; npu_type_name(type) != nullptr; ++type) {
    const Term spelling = named ? atom(env, npu_type_name(type)) : type_tuple(env, type);
    if (enif_is_identical(term.raw, spelling.raw) != 0) return {type};
  }
  throw BadTerm(env, term, "an element type");
}

int64_t read_dimension(ErlNifEnv* env, Term term) {
  return is_atom(env, term, "nil") ? -1 : read_integer(env, term, 0, INT64_MAX);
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

Term make_tensor(ErlNifEnv* env, Term data, npu_type type, std::span<const int64_t> shape) {
  const Term typespec = make_typespec(env, type, shape);
  return Map(env, kTensorModule).put("data", data).put("typespec", typespec).term();
}

Term make_output(ErlNifEnv* env, Term data, const npu_tensor& output, bool as_tensor) {
  if (!as_tensor) return data;
  return make_tensor(env, data, output.type, {output.shape, static_cast<size_t>(output.rank)});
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

bool binary_same_memory(ErlNifEnv* env, Binary first, Binary second) {
  const auto a = first.bytes(env);
  const auto b = second.bytes(env);
  return a.data() == b.data() && a.size() == b.size();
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

}  // namespace nif
