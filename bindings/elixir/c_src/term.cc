#include "term.h"

#include <algorithm>
#include <cmath>
#include <new>

namespace nif {
namespace {

// Only short terms are printed: a wrong argument may be a tensor of many megabytes.
std::string describe(ErlNifEnv* env, Term term) {
  switch (enif_term_type(env, term.raw)) {
    case ERL_NIF_TERM_TYPE_ATOM: {
      std::string name(255, '\0');
      const int size = enif_get_atom(env, term.raw, name.data(), name.size() + 1, ERL_NIF_LATIN1);
      name.resize(std::max(size - 1, 0));
      const bool ascii = std::ranges::all_of(name, [](char c) { return c >= ' ' && c <= '~'; });
      return ascii && size > 0 ? "the atom " + name : "an atom";
    }
    case ERL_NIF_TERM_TYPE_BITSTRING:
      return enif_is_binary(env, term.raw) != 0 ? "a binary" : "a bitstring";
    case ERL_NIF_TERM_TYPE_INTEGER: {
      ErlNifSInt64 number = 0;
      return enif_get_int64(env, term.raw, &number) != 0 ? std::to_string(number)
                                                         : "an integer of more than 63 bits";
    }
    case ERL_NIF_TERM_TYPE_FLOAT:
      return "a float";
    case ERL_NIF_TERM_TYPE_LIST:
      return "a list";
    case ERL_NIF_TERM_TYPE_MAP:
      return "a map";
    case ERL_NIF_TERM_TYPE_TUPLE:
      return "a tuple";
    case ERL_NIF_TERM_TYPE_REFERENCE:
      return "another reference";
    default:
      return "a function, process or port";
  }
}

}  // namespace

Failure::Failure(npu_status kind, const std::string& detail)
    : std::runtime_error(std::string(npu_status_name(kind)) + ": " + detail) {}

BadTerm::BadTerm(ErlNifEnv* env, Term term, const std::string& expected)
    : std::runtime_error("expected " + expected + ", got " + describe(env, term)) {}

void check(npu_status status) {
  if (status != NPU_OK) throw Failure(npu_last_error());
}

Term current_error(ErlNifEnv* env) noexcept {
  const Term error = atom(env, "error");
  const auto out_of_memory = [&] { return pair(env, error, "limit: out of memory"); };
  try {
    throw;
  } catch (const Failure& failure) {
    try {
      return pair(env, error, failure.what());
    } catch (const std::exception&) {
      return out_of_memory();
    }
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (...) {
    return pair(env, error, "internal: the NIF met an unexpected exception");
  }
}

Buffer::Buffer(size_t size) {
  if (enif_alloc_binary(size, &binary_) == 0) {
    throw Failure(NPU_LIMIT, "out of memory for a binary of " + std::to_string(size) + " bytes");
  }
}

Buffer::~Buffer() {
  if (binary_.data != nullptr) enif_release_binary(&binary_);
}

Term Buffer::into_term(ErlNifEnv* env) {
  ErlNifBinary binary = std::exchange(binary_, {});
  return {enif_make_binary(env, &binary)};
}

std::span<const unsigned char> Binary::bytes(ErlNifEnv* env) const {
  ErlNifBinary binary{};
  if (enif_inspect_binary(env, term.raw, &binary) == 0) throw BadTerm(env, term, "a binary");
  return {binary.data, binary.size};
}

std::vector<npu_option> Options::view() const {
  std::vector<npu_option> options;
  options.reserve(pairs.size());
  for (const auto& [key, value] : pairs) options.push_back({key.c_str(), value.c_str()});
  return options;
}

Term atom(ErlNifEnv* env, std::string_view name) {
  return {enif_make_atom_len(env, name.data(), name.size())};
}

std::vector<Term> atoms(ErlNifEnv* env, const char* (*name_at)(size_t)) {
  std::vector<Term> names;
  while (const char* name = name_at(names.size())) names.push_back(atom(env, name));
  return names;
}

Term encode(ErlNifEnv* env, std::string_view text) {
  // enif_make_new_binary aborts the VM if it cannot allocate, so a model must not choose its size.
  constexpr size_t kShortText = 1024;
  if (text.size() > kShortText) return copy_to_binary(env, text.data(), text.size());
  Term binary;
  std::ranges::copy(text, enif_make_new_binary(env, text.size(), &binary.raw));
  return binary;
}

Term copy_to_binary(ErlNifEnv* env, const void* data, size_t size) {
  Buffer buffer(size);
  std::copy_n(static_cast<const char*>(data), size, static_cast<char*>(buffer.data()));
  return buffer.into_term(env);
}

Term encode(ErlNifEnv* env, double number) {
  if (std::isnan(number)) return atom(env, "nan");
  if (std::isinf(number)) return atom(env, number > 0 ? "infinity" : "neg_infinity");
  return {enif_make_double(env, number)};
}

std::vector<std::optional<int64_t>> negative_as_nil(std::span<const int64_t> numbers) {
  std::vector<std::optional<int64_t>> result;
  for (const int64_t number : numbers) {
    result.push_back(number < 0 ? std::nullopt : std::optional(number));
  }
  return result;
}

std::optional<std::string_view> empty_as_nil(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

bool is_atom(ErlNifEnv* env, Term term, std::string_view name) {
  return enif_is_identical(term.raw, atom(env, name).raw) != 0;
}

std::optional<std::span<const ERL_NIF_TERM>> tuple_items(ErlNifEnv* env, Term term) {
  int arity = 0;
  const ERL_NIF_TERM* items = nullptr;
  if (enif_get_tuple(env, term.raw, &arity, &items) == 0) return std::nullopt;
  return std::span(items, arity);
}

bool read(ErlNifEnv* env, Term term, As<bool> /*as*/) {
  if (is_atom(env, term, "false")) return false;
  if (is_atom(env, term, "true")) return true;
  throw BadTerm(env, term, "a boolean");
}

double read(ErlNifEnv* env, Term term, As<double> /*as*/) {
  double real = 0;
  ErlNifSInt64 integer = 0;
  if (enif_get_double(env, term.raw, &real) != 0) return real;
  if (enif_get_int64(env, term.raw, &integer) != 0) return static_cast<double>(integer);
  if (is_atom(env, term, "nan")) return std::numeric_limits<double>::quiet_NaN();
  if (is_atom(env, term, "infinity")) return std::numeric_limits<double>::infinity();
  if (is_atom(env, term, "neg_infinity")) return -std::numeric_limits<double>::infinity();
  throw BadTerm(env, term, "a number");
}

int64_t read_integer(ErlNifEnv* env, Term term, int64_t lowest, int64_t highest) {
  if (enif_term_type(env, term.raw) != ERL_NIF_TERM_TYPE_INTEGER) {
    throw BadTerm(env, term, "an integer");
  }
  ErlNifSInt64 number = 0;
  if (enif_get_int64(env, term.raw, &number) == 0 || number < lowest || number > highest) {
    const std::string range = highest == INT64_MAX ? " up" : " to " + std::to_string(highest);
    throw Failure(NPU_INVALID_ARGUMENT, "expected an integer from " + std::to_string(lowest) +
                                            range + ", got " + describe(env, term));
  }
  return number;
}

Binary read(ErlNifEnv* env, Term term, As<Binary> /*as*/) {
  if (enif_is_binary(env, term.raw) == 0) throw BadTerm(env, term, "a binary");
  return {term};
}

std::string read(ErlNifEnv* env, Term term, As<std::string> /*as*/) {
  const auto bytes = decode<Binary>(env, term).bytes(env);
  if (std::ranges::find(bytes, 0) != bytes.end()) {
    throw Failure(NPU_INVALID_ARGUMENT, "a path, name or option is text without a zero byte, got " +
                                            std::to_string(bytes.size()) + " bytes of other data");
  }
  return {bytes.begin(), bytes.end()};
}

Options read(ErlNifEnv* env, Term term, As<Options> /*as*/) {
  Options options;
  for (const Term option : decode<std::vector<Term>>(env, term)) {
    const auto items = tuple_items(env, option);
    if (!items || items->size() != 2) throw BadTerm(env, option, "a {key, value} pair");
    options.pairs.emplace_back(decode<std::string>(env, {items->front()}),
                               decode<std::string>(env, {items->back()}));
  }
  return options;
}

Term field(ErlNifEnv* env, Term map, std::string_view key) {
  if (enif_is_map(env, map.raw) == 0) throw BadTerm(env, map, "a map");
  Term value;
  const bool found = enif_get_map_value(env, map.raw, atom(env, key).raw, &value.raw) != 0;
  return found ? value : atom(env, "nil");
}

}  // namespace nif
