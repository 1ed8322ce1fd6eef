// Labels and normalization, as a file states them.
#pragma once

#include <string>

#include "term.h"

namespace nif {

// With `labels`, the file may be text, and must hold some.
Term metadata_read(ErlNifEnv* env, const std::string& path, bool labels);
Term metadata_read_binary(ErlNifEnv* env, Binary file, bool labels);

}  // namespace nif
