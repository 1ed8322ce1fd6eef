#pragma once

#include <any>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "ir/op.h"

namespace npu::ir {

using ValueIds = std::vector<ValueId>;

// Builds a graph, or rebuilds one, a node at a time. It knows the writer and counts the readers of
// each value, and no call takes time that grows with the graph.
//
// An importer adds values and nodes, and then calls finish(). A pass calls rewrite(), and matches
// each pattern backward from its last node: whatever only that node read is dropped with it.
class Editor {
 public:
  // Computes a node whose inputs are constants.
  using Evaluator = std::function<std::vector<Constant>(const Operands&)>;

  Editor() = default;
  // The graph's nodes wait for rewrite(). Only folding needs the evaluator.
  explicit Editor(Graph graph, Evaluator evaluate = {});

  // Shows each node to `rule`, in order, and returns the new graph. The rule returns whether it
  // has done away with the node. If not, the node is kept.
  Graph rewrite(FunctionRef<bool(Node&)> rule);
  // Does the same but keeps the graph, so that another rule can follow at less cost.
  void apply(FunctionRef<bool(Node&)> rule);
  // Leaves the editor empty.
  Graph finish();

  // References to values and nodes stay valid while others are added.
  const Value& value(ValueId id) const { return values_[id]; }
  Shape shape(ValueId id) const { return value(id).shape; }
  size_t value_count() const { return values_.size(); }
  const ValueIds& inputs() const { return graph_.inputs; }
  // A node that was dropped has no operator.
  const std::deque<Node>& nodes() const { return nodes_; }
  // Returns null for an input, a constant or an absent value.
  const Node* writer(ValueId id) const;
  // Null unless the writer is this operator.
  const Node* writer(ValueId id, const Op& op) const;
  // Null unless the writer is this operator, and the value has just one reader.
  const Node* sole_writer(ValueId id, const Op& op) const;
  // An output of the graph counts as a reader.
  int readers(ValueId id) const { return facts_[id].readers; }
  bool is_output(ValueId id) const { return facts_[id].output_uses > 0; }
  // Whether the value is an input or a constant, or has a writer.
  bool has_contents(ValueId id) const;
  // Whether the value follows from constants alone, through a chain of at most this many nodes.
  bool is_static(ValueId id, int most_nodes = kNotStatic - 1) const {
    return depth(id) <= most_nodes;
  }
  // The number in an f32 constant that has one element.
  std::optional<float> scalar(ValueId id) const;
  Operands operands(const Node& node) const;

  ValueId add(Value value);
  ValueId add_input(Value value);
  ValueId integers(std::span<const int64_t> numbers) { return add(make_integers(numbers)); }
  Value& change(ValueId id) { return values_[id]; }
  // These make a port of a value that was added before.
  void mark_input(ValueId id);
  void mark_output(ValueId id);
  // The last input and the last output become recurrent state, which starts as `first`.
  void add_state(Value first) { graph_.states.push_back(std::move(first)); }
  // Forgets all but the first `count` values. No node may use the others.
  void truncate(size_t count);

  // The calls in this group run no rules. This one adds a node with the outputs that it names.
  void append(Node node);
  // Adds a node with these new outputs. If they are all constants, the node is left out.
  ValueIds append(Node node, std::vector<Value> outputs);
  // Puts a node in the place of an earlier one, so its inputs must be written before that place.
  void replace_writer(ValueId id, Node node);

  // Runs the rules of a node that is not yet added, on outputs that are like `declared`. The node
  // gets the ids that append() will give them. Errors do not name the node.
  Operands try_node(Node& node, std::vector<Value> declared) const;
  // Runs a node's rules, and stores its outputs. Errors name the node.
  Operands infer(const Node& node);
  // Gives the outputs their data, if the inputs are constants and no operand exceeds the size.
  bool fold(Operands& operands, int64_t most_bytes = INT64_MAX) const;

  // The calls in this group run the rules. This one adds a node with the outputs that it names.
  void emit(Node node);
  // Adds a node with one new output, on behalf of the node that is being rewritten.
  ValueId emit(const Op& op, ValueIds inputs, std::any attributes = {}, Type declared = {});
  // Adds a copy of `model` with other inputs, and new outputs that have the names of its own.
  ValueIds emit_like(Node model, ValueIds inputs, Type declared = {});
  // Adds a node with a new output that is like `declared`. A node on constants is folded instead.
  ValueId compute(const Op& op, ValueIds inputs, std::any attributes, const Source& source,
                  Value declared = {});
  // Transposes a constant matrix. Layers that share one go on sharing the result.
  ValueId transposed(ValueId matrix, const Source& source);

  // Has later nodes read `to` where they read `from`. An output of the graph becomes a copy.
  void forward(ValueId from, ValueId to, const Source& source);
  // Forwards each output of the node. With no substitutes, it does nothing and returns false.
  bool forward_outputs(const Node& node, const ValueIds& substitutes);
  // Keeps a value from being dropped, although nothing reads it yet.
  void hold(ValueId id) { ++facts_[id].readers; }
  // A constant is freed when its last reader is dropped. This frees those that never had one.
  void free_unread_constants();

 private:
  static constexpr int kNotStatic = INT32_MAX;
  static constexpr int kNoWriter = -1;

  struct Facts {
    // An index into nodes_.
    int writer = kNoWriter;
    int readers = 0;
    int output_uses = 0;
    // The length of the longest chain of nodes that leads here from constants.
    int depth = kNotStatic;
    ValueId substitute = kAbsent;
    bool is_input = false;
  };

  int depth(ValueId id) const { return values_[id].data ? 0 : facts_[id].depth; }
  Operands gather(const Node& node, std::vector<Value> outputs) const;
  void collect_nodes();
  void note_writer(int index);
  void acquire(const ValueIds& ids);
  void release(ValueIds ids);

  // It holds the ports, the states and the nodes that wait for rewrite().
  Graph graph_;
  Evaluator evaluate_;
  std::deque<Value> values_;
  std::vector<Facts> facts_;
  std::deque<Node> nodes_;
  // The source of the node that is being rewritten.
  const Source* source_ = nullptr;
  std::unordered_map<ValueId, ValueId> transposed_;
};

// The source of a node that does the work of both.
Source joined(Source source, const Source& absorbed);

}  // namespace npu::ir
