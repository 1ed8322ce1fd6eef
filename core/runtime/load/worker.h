#pragma once

// What a host asks of npu-worker, and that program's work.

#include <string>

#include "runtime/load/compile.h"

namespace npu::runtime {

// compile(), by a worker that has as many threads as the context, and its instruction set.
Compiled compile_in_worker(Context& context, const Source& source, const Route& route,
                           const LoadOptions& options);

// Has a worker open the device, and say what it found. Throws the reason if it cannot.
std::string probe_in_worker(const Route& route, const LoadOptions& options);

int worker_main();

}  // namespace npu::runtime
