#pragma once

// Hosts a TFLite external delegate, such as Mesa's libteflon.so, without TFLite. All but
// find_teflon() run the delegate's code in this process, so they belong in a worker.

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "backends/backend.h"
#include "ir/model.h"

namespace npu::delegate {

struct Settings {
  // A path, or a name for the loader to look up.
  std::string library;
  // Handed to the delegate as they are.
  std::vector<std::pair<std::string, std::string>> options;
  // Without it, a missing library and a delegate that finds no device throw DeviceAbsent.
  bool allow_cpu = false;
  // Every run computes each partition on the CPU too, and fails if the results are far apart.
  bool check = false;
};

// Prunes, checks, simplifies and compiles a graph for the CPU engine.
using CpuCompiler = std::function<std::unique_ptr<Executable>(ir::Graph)>;

struct Compiled {
  // Its device() is "delegate", or "cpu" if the delegate runs nothing.
  std::unique_ptr<Executable> executable;
  // These are in the file's order. A device is "delegate", "cpu", or "none" if no output needs it.
  std::vector<Placement> placements;
  // Why the delegate runs nothing. Empty if it runs something.
  std::string fallback_reason;
};

// The model is as imported, with the caller's options applied and no pass run. It is left with the
// types and shapes of its outputs worked out, ready to be described; the result does not refer to
// it. A dynamic batch size is fixed at the file's if the delegate runs anything.
// `compile_for_cpu` is called only before this returns.
Compiled compile(ir::Model& model, const Settings& settings, const CpuCompiler& compile_for_cpu);

// The path of libteflon.so where Mesa installs it, or else that name, for the loader to look up.
std::string find_teflon();

struct Probe {
  bool is_usable = false;
  std::string reason;
};
// Loads the library, and has it look for its device and compile one convolution.
Probe probe(const std::string& library);

}  // namespace npu::delegate
