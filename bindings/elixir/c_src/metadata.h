// Labels, and what else is known of a model.
#pragma once

#include <string>

#include "descriptor.h"

namespace nif {

// With `labels`, the file may be text, and must hold some.
Term metadata_read(ErlNifEnv* env, const std::string& path, bool labels);
Term metadata_read_binary(ErlNifEnv* env, Binary file, bool labels);
// {labels, facts}.
Term metadata_from_descriptor(ErlNifEnv* env, const Descriptor& descriptor);

}  // namespace nif
