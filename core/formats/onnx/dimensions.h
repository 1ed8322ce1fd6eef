#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "formats/request.h"
#include "ir/op.h"

namespace npu::onnx {

// Follows dimensions through shape arithmetic. Exporters take a shape apart and put it together
// again, and one dynamic batch would otherwise hide every other size that passes through there.
class Dimensions {
 public:
  struct Element {
    std::optional<int64_t> number;
    // Otherwise it may be known to be this axis of this value.
    ir::ValueId value = ir::kAbsent;
    int axis = 0;
  };

  // Notes what a node with these operands gives. An output that is known whole gets its data.
  void trace(const ir::Node& node, ir::Operands& operands, const formats::Request& request);
  // Null if nothing is known of the value.
  const std::vector<Element>* find(ir::ValueId id) const;

 private:
  void note(ir::ValueId id, ir::Value& value, std::vector<Element> elements);

  std::unordered_map<ir::ValueId, std::vector<Element>> known_;
};

}  // namespace npu::onnx
