#pragma once

// These turn a model into an Executable in this process, which is the host or a worker.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "base/function_ref.h"
#include "formats/external_data.h"
#include "runtime/context.h"
#include "runtime/load/load_options.h"
#include "runtime/load/state.h"

namespace npu::builder {
class Builder;
}

namespace npu::isolated {
class Proxy;
}

namespace npu::runtime {

// Where a model comes from.
struct Source {
  // It is empty for a model in memory.
  std::string path;
  // Called late, or never if the device is absent.
  std::function<Buffer()> read;
  // Set for a graph from a builder, whose bytes are those of ir::serialize.
  std::function<ir::Model()> build;
  // Set in a worker, whose host reads external data and keeps it.
  std::function<Buffer(const formats::ExternalData&)> fetch_external;
};

Source file_source(const std::string& path);
// It borrows the builder and the outputs.
Source built_source(const builder::Builder& builder, std::span<const uint32_t> outputs);

// Puts the source's name before what `action` finds wrong with the model.
void naming(const Source& source, FunctionRef<void()> action);

// A graph as its callers see it.
struct Description {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<State> states;
  std::string signature;
  std::vector<std::string> signatures;
  std::vector<Placement> placements;
  // Why it runs on the CPU, if another device was asked for.
  std::string fallback_reason;
};

struct Compiled {
  Description description;
  std::unique_ptr<Executable> executable;
  // Set if it runs in a worker. The executable is this, or owns it.
  const isolated::Proxy* proxy = nullptr;
};

// The result runs on the context's threads.
Compiled compile(Context& context, const Source& source, const Route& route,
                 const LoadOptions& options);
Compiled compile_for_cpu(Context& context, const Source& source, const LoadOptions& options);

// Says why a graph for the CPU is not on the device that was asked for.
Compiled explain_cpu(Compiled compiled, const std::string& reason);

// As the file has it, before the options are applied.
ir::Model import_model(const Context& context, const Source& source, const LoadOptions& options);

// Works out what the vision calls need to know of a model, once the options are applied.
void recognize(const Context& context, ir::Model& model);

// Checks a graph, works out its shapes, and runs the passes.
void simplify(ir::Graph& graph, const cpu::Isa& isa);

}  // namespace npu::runtime
