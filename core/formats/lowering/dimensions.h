#pragma once

#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "formats/request.h"
#include "ir/op.h"

namespace npu::lowering {

// Follows dimensions through shape arithmetic. Exporters take a shape apart and put it together
// again, and one dynamic batch would otherwise hide every other size that passes through there.
class Dimensions {
 public:
  struct Element {
    std::optional<int64_t> number;
    // Otherwise it may be known to be this axis of this value, which is the first that had it.
    ir::ValueId value = ir::kAbsent;
    int axis = 0;

    bool is_known() const { return number || value != ir::kAbsent; }
    // Whether the two are sure to be equal.
    bool is(const Element& other) const { return is_known() && *this == other; }
    bool operator==(const Element&) const = default;
    bool operator<(const Element& other) const {
      return std::tie(number, value, axis) < std::tie(other.number, other.value, other.axis);
    }
  };
  using Elements = std::vector<Element>;

  // Notes what a node with these operands gives. An output that is known whole gets its data.
  void trace(const ir::Node& node, ir::Operands& operands, const formats::Request& request);
  // Null if nothing is known of the value.
  const Elements* find(ir::ValueId id) const;
  // It is empty for an unranked value.
  Elements shape_of(ir::ValueId id, const ir::Shape& shape) const;
  // Returns what `to` needs on this axis to have as many elements as `from`, if that is one of its
  // dynamic sizes.
  static Element missing_size(Elements from, const Elements& to, size_t axis);

 private:
  void note(ir::ValueId id, ir::Value& value, Elements elements);
  Elements contents(ir::ValueId id, const ir::Value& value) const;
  void compare(const ir::Node& node, ir::Operands& operands) const;
  // Returns the sizes that the node's output has from its inputs, or none.
  Elements follow(const ir::Node& node, const ir::Operands& operands) const;
  Elements follow_reshape(const ir::Node& node, const ir::Operands& operands) const;

  // These hold the contents of shapes, and the shapes of tensors.
  std::unordered_map<ir::ValueId, Elements> known_;
  std::unordered_map<ir::ValueId, Elements> shapes_;
};

}  // namespace npu::lowering
