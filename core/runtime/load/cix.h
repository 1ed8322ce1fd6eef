#pragma once

// A .cix as a graph.

#include "backends/noe/noe.h"
#include "runtime/load/compile.h"

namespace npu::runtime {

// Its tensors have only the names and shapes that libnoe offers.
Compiled compile_cix(Context& context, const Source& source, const LoadOptions& options);

// Gives the rest theirs, from the option "shapes" or from the fallback model, and puts them all in
// that model's order.
void label_cix(Compiled& compiled, const Context& context, const LoadOptions& options);

// The option "shapes" speaks of the .cix. This keeps its inputs' entries, under the model's names.
LoadOptions options_for_fallback(const ir::Model& model, LoadOptions options);

}  // namespace npu::runtime
