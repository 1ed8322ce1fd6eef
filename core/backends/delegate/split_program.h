#pragma once

#include <memory>

#include "backends/delegate/host.h"

namespace npu::delegate {

// Runs the host's plan: partitions on the delegate, and what lies between them on the CPU engine.
// With `check`, the CPU engine also runs each partition, and a result that differs is an error.
std::unique_ptr<Executable> make_split_program(std::unique_ptr<Host> host, bool check,
                                               const CpuCompiler& compile_for_cpu);

}  // namespace npu::delegate
