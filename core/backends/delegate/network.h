#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "backends/delegate/delegate.h"
#include "formats/tflite/delegate_view.h"

namespace npu::delegate {

// An operator of the file: the unit that goes to one device or the other.
struct Operation {
  // What the delegate is shown.
  tflite::view::Operator shown;
  // The CPU runs these nodes. There are none if nothing is left to do at run time.
  std::vector<ir::Node> nodes;
  // The nodes take these values from elsewhere. Constants are not listed.
  std::vector<ir::ValueId> reads;
  std::vector<ir::ValueId> writes;
  bool is_needed = false;
  // Why the delegate may not have it. Empty if it may.
  std::string withheld;
};

// An index into Network::operations. The file's own come first, in its order.
using OperationId = int32_t;
// This stands for nobody as a writer, and for the caller as a reader.
inline constexpr OperationId kOutside = -1;

// A model with its types, shapes and constants worked out, and its operators still apart.
struct Network {
  // Those that nothing needs are blank.
  std::vector<ir::Value> values;
  std::vector<Operation> operations;
  std::vector<ir::ValueId> inputs;
  std::vector<ir::ValueId> outputs;
  std::map<std::string, ir::Constant> metadata;
  // A value's id is the index.
  std::vector<OperationId> writer;
  std::vector<std::vector<OperationId>> readers;

  ir::ValueId add_constant(ir::Value value);
  // Fills in `writer` and `readers`.
  void link();
};

enum class OpenShapes { kKeep, kFixAsSuggested };

// What the CPU engine cannot run is no error here, since a delegate may take it.
Network analyse(const ir::Model& model, OpenShapes open_shapes, const CpuCompiler& compile_for_cpu);

// Nodes as a graph of their own, whose inputs are what they read and do not write.
struct Excerpt {
  ir::Graph graph;
  // The graph's inputs, by their ids in the network.
  std::vector<ir::ValueId> inputs;
};
Excerpt excerpt(std::span<const ir::Value> values, std::vector<ir::Node> nodes,
                std::span<const ir::ValueId> outputs);

}  // namespace npu::delegate
