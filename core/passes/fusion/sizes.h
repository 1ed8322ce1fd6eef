#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "ir/graph.h"
#include "ir/ops/window.h"

namespace npu::passes {

// Follows dynamic dimensions through windows and elementwise operators, to tell when two values are
// sure to have the same shape.
class Sizes {
 public:
  explicit Sizes(const ir::Graph& graph);

  bool are_same(ir::ValueId a, ir::ValueId b) const;

 private:
  // A size, or a negative number that stands for a dynamic one.
  using Size = int64_t;

  void follow(const ir::Node& node, const ir::Graph& graph);
  Size slid(Size input, const ir::Slide& slide, int64_t kernel);

  // The entry of an unranked value is empty.
  std::vector<std::vector<Size>> sizes_;
  // The key is the input's size, what the window adds to it, and the stride.
  std::map<std::array<int64_t, 3>, Size> slid_;
  Size last_dynamic_ = 0;
};

}  // namespace npu::passes
