// Terms to C++ values and back, and the errors that either direction can end in.
#pragma once

#include <erl_nif.h>
#include <npu.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace nif {

// ERL_NIF_TERM is an integer type, which overloads could not tell from a number.
struct Term {
  ERL_NIF_TERM raw = 0;
};

// Becomes {:error, message}.
class Failure : public std::runtime_error {
 public:
  Failure(npu_status kind, const std::string& detail);
  explicit Failure(const char* message) : std::runtime_error(message) {}
};

// Becomes an ArgumentError.
class BadTerm : public std::runtime_error {
 public:
  BadTerm(ErlNifEnv* env, Term term, const std::string& expected);
};

// Throws the library's last error unless `status` is NPU_OK.
void check(npu_status status);

// While it lives, the library gives up a long call on this dirty scheduler if its process is
// killed.
class CallerWatch {
 public:
  explicit CallerWatch(ErlNifEnv* env) { npu_thread_set_poll(has_exited, env); }
  ~CallerWatch() { npu_thread_set_poll(nullptr, nullptr); }
  CallerWatch(const CallerWatch&) = delete;
  CallerWatch& operator=(const CallerWatch&) = delete;

 private:
  static int32_t has_exited(void* env) {
    return enif_is_current_process_alive(static_cast<ErlNifEnv*>(env)) != 0 ? 0 : 1;
  }
};

// One of the library's handles, for the length of a call.
template <auto Release, typename Handle>
auto own(Handle* handle) {
  return std::unique_ptr<Handle, decltype(Release)>(handle, Release);
}

// {:error, message} for the exception that is being handled.
Term current_error(ErlNifEnv* env) noexcept;

// Keeps terms, and the binaries behind them, alive outside any process.
class OwnedEnv {
 public:
  [[nodiscard]] ErlNifEnv* get() const { return env_.get(); }
  [[nodiscard]] Term keep(Term term) const { return {enif_make_copy(get(), term.raw)}; }

 private:
  std::unique_ptr<ErlNifEnv, void (*)(ErlNifEnv*)> env_{enif_alloc_env(), enif_free_env};
};

// Memory to fill and then hand to the VM as an ordinary binary.
class Buffer {
 public:
  explicit Buffer(size_t size);
  Buffer(Buffer&& other) noexcept : binary_(std::exchange(other.binary_, {})) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  Buffer& operator=(Buffer&&) = delete;
  ~Buffer();

  [[nodiscard]] void* data() const { return binary_.data; }
  [[nodiscard]] size_t size() const { return binary_.size; }
  Term into_term(ErlNifEnv* env);

 private:
  ErlNifBinary binary_{};
};

struct Binary {
  Term term;

  // Valid as long as `env`, which must hold the term. Copies a binary that starts inside a byte.
  [[nodiscard]] std::span<const unsigned char> bytes(ErlNifEnv* env) const;
};

// A list of {key, value} strings.
struct Options {
  std::vector<std::pair<std::string, std::string>> pairs;

  [[nodiscard]] std::vector<npu_option> view() const;
};

// ---- Encoding ----

// The VM never frees an atom, and dies when its table is full: no name from a model may become one.
Term atom(ErlNifEnv* env, std::string_view name);
// One of the library's fixed lists of names.
std::vector<Term> atoms(ErlNifEnv* env, const char* (*name_at)(size_t));

inline Term encode(ErlNifEnv* /*env*/, Term term) { return term; }
// Only a long text can fail.
Term encode(ErlNifEnv* env, std::string_view text);
Term copy_to_binary(ErlNifEnv* env, const void* data, size_t size);
// The VM has no floats for NaN and the infinities; they cross as atoms, both ways.
Term encode(ErlNifEnv* env, double number);

template <std::integral T>
Term encode(ErlNifEnv* env, T number) {
  if constexpr (std::same_as<T, bool>) {
    return atom(env, number ? "true" : "false");
  } else if constexpr (std::signed_integral<T>) {
    return {enif_make_int64(env, number)};
  } else {
    return {enif_make_uint64(env, number)};
  }
}

template <typename T>
Term encode(ErlNifEnv* env, const std::optional<T>& value) {
  return value ? encode(env, *value) : atom(env, "nil");
}

template <typename T>
Term encode(ErlNifEnv* env, std::span<T> items) {
  ERL_NIF_TERM list = enif_make_list(env, 0);
  for (auto item = items.rbegin(); item != items.rend(); ++item) {
    list = enif_make_list_cell(env, encode(env, *item).raw, list);
  }
  return {list};
}

template <typename T>
Term encode(ErlNifEnv* env, const std::vector<T>& items) {
  return encode(env, std::span(items));
}

template <typename First, typename Second>
Term pair(ErlNifEnv* env, const First& first, const Second& second) {
  return {enif_make_tuple2(env, encode(env, first).raw, encode(env, second).raw)};
}

// Builds a map with atom keys.
class Map {
 public:
  explicit Map(ErlNifEnv* env) : env_(env), map_{enif_make_new_map(env)} {}
  Map(ErlNifEnv* env, std::string_view module) : Map(env) { put("__struct__", atom(env, module)); }

  template <typename T>
  Map& put(std::string_view key, const T& value) {
    enif_make_map_put(env_, map_.raw, atom(env_, key).raw, encode(env_, value).raw, &map_.raw);
    return *this;
  }
  [[nodiscard]] Term term() const { return map_; }

 private:
  ErlNifEnv* env_;
  Term map_;
};

// The C ABI marks a dynamic dimension, or an absent offset, with -1. Elixir has nil.
std::vector<std::optional<int64_t>> negative_as_nil(std::span<const int64_t> numbers);
// Likewise for what it leaves empty or zero.
std::optional<std::string_view> empty_as_nil(std::string_view text);

template <std::integral T>
std::optional<T> zero_as_nil(T number) {
  return number != 0 ? std::optional(number) : std::nullopt;
}

// ---- Decoding ----

// Selects an overload of `read`, which each decodable type has.
template <typename T>
struct As {};

template <typename T>
T decode(ErlNifEnv* env, Term term) {
  return read(env, term, As<T>{});
}

bool is_atom(ErlNifEnv* env, Term term, std::string_view name);
// Nothing if the term is not a tuple.
std::optional<std::span<const ERL_NIF_TERM>> tuple_items(ErlNifEnv* env, Term term);

inline Term read(ErlNifEnv* /*env*/, Term term, As<Term> /*as*/) { return term; }
bool read(ErlNifEnv* env, Term term, As<bool> as);
double read(ErlNifEnv* env, Term term, As<double> as);
std::string read(ErlNifEnv* env, Term term, As<std::string> as);
Binary read(ErlNifEnv* env, Term term, As<Binary> as);
Options read(ErlNifEnv* env, Term term, As<Options> as);
int64_t read_integer(ErlNifEnv* env, Term term, int64_t lowest, int64_t highest);

template <std::integral T>
T read(ErlNifEnv* env, Term term, As<T> /*as*/) {
  using Limits = std::numeric_limits<T>;
  constexpr int64_t kHighest = std::in_range<int64_t>(Limits::max()) ? Limits::max() : INT64_MAX;
  return static_cast<T>(read_integer(env, term, Limits::min(), kHighest));
}

template <typename T>
std::optional<T> read(ErlNifEnv* env, Term term, As<std::optional<T>> /*as*/) {
  if (is_atom(env, term, "nil")) return std::nullopt;
  return decode<T>(env, term);
}

template <typename T>
std::vector<T> read(ErlNifEnv* env, Term term, As<std::vector<T>> /*as*/) {
  std::vector<T> items;
  Term head;
  Term tail = term;
  while (enif_get_list_cell(env, tail.raw, &head.raw, &tail.raw) != 0) {
    items.push_back(decode<T>(env, head));
  }
  if (enif_is_empty_list(env, tail.raw) == 0) throw BadTerm(env, tail, "a list");
  return items;
}

// The value under an atom key of a map; nil if it is absent.
Term field(ErlNifEnv* env, Term map, std::string_view key);

template <typename T>
T field_or(ErlNifEnv* env, Term map, std::string_view key, T fallback) {
  return decode<std::optional<T>>(env, field(env, map, key)).value_or(std::move(fallback));
}

}  // namespace nif
