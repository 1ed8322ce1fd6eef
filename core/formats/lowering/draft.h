#pragma once

#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "formats/lowering/dimensions.h"
#include "formats/request.h"
#include "ir/editor.h"

namespace npu::lowering {

using Id = ir::ValueId;
using Ids = std::vector<Id>;

// These two are computed in f32, and only graph inputs and outputs really have them.
constexpr bool is_half(ir::Type type) { return type == ir::Type::kF16 || type == ir::Type::kBF16; }

// An editor that also knows what a subgraph captures, and the dimensions in shape arithmetic. ONNX
// declares few types and ranks, and how an operator lowers depends on them, so each node's rules
// run as it is added, and small constants and shape arithmetic fold on the spot.
class Draft {
 public:
  explicit Draft(const formats::Request& request)
      : request_(request), editor_({}, request.evaluate) {}
  // A subgraph, which may read the values of the draft around it.
  explicit Draft(Draft* outer, bool runs_once = false)
      : request_(outer->request_),
        outer_(outer),
        runs_once_(runs_once),
        editor_({}, request_.evaluate) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  // References last as long as the draft.
  const ir::Value& value(Id id) const { return editor_.value(id); }
  // Whether it follows from constants alone, and so will be one when the graph is compiled.
  bool is_static(Id id) const;

  Id add_constant(ir::Value value);
  Id add_input(const ir::Typespec& spec);
  // Runs the node's rules on `outputs`, which hold whatever is declared of them.
  Ids add_node(ir::Node node, std::vector<ir::Value> outputs);
  // Returns a constant of halves as f32, and any other value as it is.
  Id widened(Id id, const ir::Source& source);
  // Its outputs have no type.
  Ids add_opaque(const ir::Source& source, Ids inputs, size_t outputs, std::string reason);
  // Lists its opaque nodes, as "Name (reason)".
  std::vector<std::string> refusals() const;
  // Gives the value this name, or a copy of it if it has one already.
  Id name(Id id, std::string_view name, const ir::Source& source);

  // A value of this draft or of one around it, as a value of this one.
  Id bring(const Draft& owner, Id id);
  // Returns the values that were brought in, by their ids in the outer draft.
  const std::map<Id, Id>& captures() const { return captures_; }

  // The inputs are those added, and then the captures in order.
  ir::Graph finish(const Ids& outputs);

 private:
  Ids append(ir::Node node, std::vector<ir::Value> outputs);

  void bring_writer(const ir::Node& writer);
  void settle_reshape(ir::Node& node);
  void settle_broadcast(ir::Node& node);
  Id spell_directly(Id sizes, const ir::Source& source);

  const formats::Request& request_;
  Draft* const outer_ = nullptr;
  // A branch does, and the body of a loop does not.
  const bool runs_once_ = true;
  ir::Editor editor_;
  std::map<Id, Id> captures_;
  std::unordered_map<Id, Id> brought_;
  // So that layers which share weights also share them once they are rearranged.
  std::map<std::tuple<const ir::Op*, Id, std::vector<int64_t>>, Id> rearranged_;
  // These hold the nodes that spell_directly() has made.
  std::map<Id, Id> shapes_;
  std::map<Dimensions::Elements, Id> spelled_;
  Dimensions dimensions_;
};

}  // namespace npu::lowering
