// NIR documents as trees of terms. A group is a map with binary keys, an array is a CixP1.Tensor,
// and strings are {:strings, shape, flat list}, with the shape as a list.
#pragma once

#include "graph.h"

namespace nif {

Term nir_read(ErlNifEnv* env, const std::string& path, const Options& options);
Term nir_read_binary(ErlNifEnv* env, Binary file, const Options& options);
void nir_write(ErlNifEnv* env, Term tree, const std::string& path, bool validate);
bool nir_equal(ErlNifEnv* env, Term a, Term b);
Term nir_build(ErlNifEnv* env, Context* context, Term tree, const Options& options);

}  // namespace nif
