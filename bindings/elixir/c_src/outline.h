// What a model's file declares, as a CixP1.Outline.
#pragma once

#include <string>

#include "context.h"

namespace nif {

Term outline_read(ErlNifEnv* env, Context* context, const std::string& path,
                  const Options& options);
Term outline_read_binary(ErlNifEnv* env, Context* context, Binary model, const Options& options);

}  // namespace nif
