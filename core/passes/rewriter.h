#pragma once

#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "passes/passes.h"

namespace npu::passes {

using ir::ValueId;
using ValueIds = std::vector<ValueId>;

// Rebuilds a checked graph, a node at a time. A pattern is matched backward from its last node,
// and what only that node read is dropped with it.
class Rewriter {
 public:
  Rewriter(ir::Graph& graph, Evaluator evaluate);

  // `rewrite` returns whether it has done away with the node. If not, the node is kept.
  void run(FunctionRef<bool(const ir::Node&)> rewrite);

  // Valid until a value is added.
  const ir::Value& value(ValueId id) const { return graph_.values[id]; }
  ir::Shape shape(ValueId id) const { return value(id).shape; }
  // Null for an absent value too.
  const ir::Node* writer(ValueId id) const { return id == ir::kAbsent ? nullptr : writers_[id]; }
  // The writer if it is this operator, and nothing else reads the value.
  const ir::Node* sole_writer(ValueId id, const ir::Op& op) const;
  int readers(ValueId id) const { return readers_[id]; }
  bool is_output(ValueId id) const { return id < std::ssize(is_output_) && is_output_[id]; }
  // Of an f32 constant that has one element.
  std::optional<float> scalar(ValueId id) const;

  ValueId add(ir::Value value);
  ValueId integers(std::span<const int64_t> numbers) { return add(ir::make_integers(numbers)); }
  // With a new output that is like `declared`. A node on constants is computed instead.
  ValueId emit(const ir::Op& op, ValueIds inputs, std::any attributes, const ir::Source& source,
               ir::Value declared = {});
  // Of a constant matrix. Layers that share one go on sharing the result.
  ValueId transposed(ValueId matrix, const ir::Source& source);
  // With the outputs that it names.
  void emit(ir::Node node);
  // Later nodes read `to` where they read `from`.
  void forward(ValueId from, ValueId to, const ir::Source& source);
  // Keeps a value from being dropped, although nothing reads it yet.
  void hold(ValueId id) { ++readers_[id]; }

 private:
  void append(ir::Node node);
  void release(ValueIds ids);

  ir::Graph& graph_;
  const Evaluator evaluate_;
  std::deque<ir::Node> nodes_;
  std::vector<int> readers_;
  std::vector<ir::Node*> writers_;
  ValueIds forwarded_;
  std::unordered_map<ValueId, ValueId> transposed_;
  std::vector<bool> is_output_;
};

// The source of a node that does the work of both.
ir::Source joined(ir::Source source, const ir::Source& absorbed);

}  // namespace npu::passes
