// Contexts, and what the library knows of the machine.
#pragma once

#include <vector>

#include "resource.h"
#include "term.h"

namespace nif {

struct Context final : SharedHandle<npu_context> {
  static constexpr const char* kName = "context";
  explicit Context(npu_context* context)
      : SharedHandle(kName, share<npu_context_release>(context)) {}
};

const char* library_version(ErlNifEnv* env);
std::vector<Term> isa_names(ErlNifEnv* env);
std::vector<Term> device_list(ErlNifEnv* env, const Options& options);

Term context_new(ErlNifEnv* env, const Options& options);
Term context_info(ErlNifEnv* env, Context* context);
Term device_check(ErlNifEnv* env, Context* context, const std::string& path,
                  const Options& options);

}  // namespace nif
