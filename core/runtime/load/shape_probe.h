#pragma once

#include <span>
#include <unordered_map>

#include "ir/op.h"

namespace npu::runtime {

// Follows one open axis of an input through a graph, by giving it a size that nothing else has and
// running the shape rules of the nodes that it reaches.
class ShapeProbe {
 public:
  // A prime.
  static constexpr int64_t kSize = 1009;

  // It goes no further than the writers of `wanted`.
  ShapeProbe(const ir::Graph& graph, ir::ValueId input, int axis,
             std::span<const ir::ValueId> wanted);

  const ir::Shape& shape(ir::ValueId id) const { return shape_in(graph_, changed_, id); }
  // Whether some node appends to the axis, as one does to a cache.
  bool is_extended() const { return is_extended_; }

 private:
  using Shapes = std::unordered_map<ir::ValueId, ir::Shape>;

  static const ir::Shape& shape_in(const ir::Graph& graph, const Shapes& changed, ir::ValueId id);
  void follow(const ir::Graph& graph, std::span<const ir::Node> nodes, Shapes& changed);
  void follow_into_subgraphs(const ir::Operands& operands);

  const ir::Graph& graph_;
  Shapes changed_;
  bool is_extended_ = false;
};

}  // namespace npu::runtime
