// The one wrapper between the VM and a typed function: it decodes, calls, encodes and catches.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "term.h"

namespace nif {

enum class Scheduler : unsigned {
  kNormal = 0,
  kDirtyCpu = ERL_NIF_DIRTY_JOB_CPU_BOUND,
  kDirtyIo = ERL_NIF_DIRTY_JOB_IO_BOUND,
};

template <auto Function>
struct Call;

// A result becomes {:ok, result}, and none becomes :ok.
template <typename Result, typename... Args, Result (*Function)(ErlNifEnv*, Args...)>
struct Call<Function> {
  static constexpr unsigned kArity = sizeof...(Args);

  static ERL_NIF_TERM enter(ErlNifEnv* env, int /*argc*/, const ERL_NIF_TERM* argv) noexcept {
    try {
      return invoke(env, argv, std::index_sequence_for<Args...>{}).raw;
    } catch (const BadTerm& bad) {
      Map error(env, "Elixir.ArgumentError");
      error.put("__exception__", true).put("message", bad.what());
      return enif_raise_exception(env, error.term().raw);
    } catch (...) {
      return current_error(env).raw;
    }
  }

 private:
  template <size_t... Index>
  static Term invoke(ErlNifEnv* env, [[maybe_unused]] const ERL_NIF_TERM* argv,
                     std::index_sequence<Index...> /*indices*/) {
    // Braces decode from left to right.
    std::tuple<ErlNifEnv*, std::decay_t<Args>...> arguments{
        env, decode<std::decay_t<Args>>(env, {argv[Index]})...};
    if constexpr (std::is_void_v<Result>) {
      std::apply(Function, std::move(arguments));
      return atom(env, "ok");
    } else {
      return pair(env, atom(env, "ok"), std::apply(Function, std::move(arguments)));
    }
  }
};

template <auto Function>
constexpr ErlNifFunc bind(const char* name, Scheduler scheduler) noexcept {
  return {name, Call<Function>::kArity, Call<Function>::enter, static_cast<unsigned>(scheduler)};
}

}  // namespace nif
