#pragma once

#include <any>
#include <deque>
#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "ir/op.h"

namespace npu::passes::quantized {

using Id = ir::ValueId;
using Ids = std::vector<Id>;

// One walk over a graph's nodes, in which a rule may put other values in place of a node's outputs.
// A rule only adds nodes: those that it bypasses, or adds in vain, are pruned at the end.
class Sweep {
 public:
  explicit Sweep(ir::Graph& graph);

  // The rule returns a value for each output, or none to keep the node.
  void run(FunctionRef<Ids(const ir::Node&)> rule);

  // Adding a node or a constant moves the values.
  const ir::Value& value(Id id) const { return graph_.values[id]; }
  // Null for an input or a constant.
  const ir::Node* writer(Id id) const { return facts_[id].writer; }
  const ir::Node* writer(Id id, const ir::Op& op) const;
  bool has_one_reader(Id id) const { return facts_[id].readers == 1; }
  // Whether it follows from constants alone.
  bool is_static(Id id) const { return facts_[id].is_static; }
  ir::Operands operands(const ir::Node& node) const;

  Id constant(ir::Value value);
  Id scalar(float number);
  // Of 8 or 16 bits.
  Id scalar(int32_t number, ir::Type type);
  // A node that serves the source operator in hand.
  Id add(const ir::Op& op, Ids inputs, std::any attributes = {}, ir::Type declared = {});
  // One like `model`, with other inputs.
  Ids add_like(ir::Node model, Ids inputs, ir::Type declared = {});

 private:
  struct Facts {
    const ir::Node* writer = nullptr;
    int readers = 0;
    bool is_static = false;
    // What later nodes read in its place.
    Id substitute = ir::kAbsent;
  };

  Id add_value(ir::Value value);
  const ir::Node& keep(ir::Node node);

  ir::Graph& graph_;
  std::vector<Facts> facts_;
  std::deque<ir::Node> kept_;
  ir::Source source_;
};

// Bounds every search back through writers.
inline constexpr int kLongestSearch = 32;

}  // namespace npu::passes::quantized
