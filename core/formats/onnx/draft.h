#pragma once

#include <deque>
#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "formats/onnx/dimensions.h"
#include "formats/request.h"
#include "ir/op.h"

namespace npu::onnx {

using Id = ir::ValueId;
using Ids = std::vector<Id>;

// An IR graph being written. ONNX declares few types and ranks, and how an operator lowers depends
// on them, so each node's rules run as it is added, and small constants and shape arithmetic fold
// on the spot.
class Draft {
 public:
  explicit Draft(const formats::Request& request) : request_(request) {}
  // A subgraph, which may read the values of the draft around it.
  explicit Draft(Draft* outer) : request_(outer->request_), outer_(outer) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  // References last as long as the draft.
  const ir::Value& value(Id id) const { return values_[id]; }
  // Whether it follows from constants alone, and so will be one when the graph is compiled.
  bool is_static(Id id) const { return values_[id].data || recipes_.contains(id); }

  Id add_constant(ir::Value value);
  Id add_input(const ir::Typespec& spec);
  // Runs the node's rules on `outputs`, which hold whatever is declared of them.
  Ids add_node(ir::Node node, std::vector<ir::Value> outputs);
  // Its outputs have no type.
  Ids add_opaque(const ir::Source& source, Ids inputs, size_t outputs, std::string reason);
  // Of its opaque nodes, as "Name (reason)".
  std::vector<std::string> refusals() const;
  // Gives the value this name, or a copy of it if it has one already.
  Id name(Id id, std::string_view name, const ir::Source& source);

  // A value of this draft or of one around it, as a value of this one.
  Id bring(const Draft& owner, Id id);
  // What was brought in, by its id in the outer draft.
  const std::map<Id, Id>& captures() const { return captures_; }

  // The inputs are those added, and then the captures in order.
  ir::Graph finish(Ids outputs);

 private:
  // How a static value that is not yet a constant is made.
  struct Recipe {
    size_t node;
    int steps;
  };

  Id add(ir::Value value);
  Ids append(ir::Node node, std::vector<ir::Value> outputs);
  ir::Operands apply_rules(ir::Node& node, std::vector<ir::Value> values) const;
  void bring_writer(const ir::Node& writer);
  void settle_reshape(ir::Node& node);

  const formats::Request& request_;
  Draft* const outer_ = nullptr;
  std::deque<ir::Value> values_;
  std::unordered_map<Id, Recipe> recipes_;
  std::vector<ir::Node> nodes_;
  Ids inputs_;
  std::map<Id, Id> captures_;
  std::unordered_map<Id, Id> brought_;
  // So that layers which share weights also share them once they are rearranged.
  std::map<std::tuple<const ir::Op*, Id, std::vector<int64_t>>, Id> rearranged_;
  Dimensions dimensions_;
};

}  // namespace npu::onnx
