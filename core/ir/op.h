#pragma once

#include <any>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "ir/fields.h"
#include "ir/graph.h"

namespace npu::ir {

// A node with copies of its values: what rules check and complete, and what kernels are made from.
struct Operands {
  const Node* node = nullptr;
  // Filled up to the operator's most, so that an optional input can be asked is_present().
  std::vector<Value> in;
  std::vector<Value> out;

  template <class Attributes>
  const Attributes& attributes() const {
    return std::any_cast<const Attributes&>(node->attributes);
  }

  // For an operator whose attributes may be left out.
  template <class Attributes>
  Attributes attributes_or_default() const {
    const auto* given = std::any_cast<Attributes>(&node->attributes);
    return given != nullptr ? *given : Attributes{};
  }

  // Type rules call these. `role` is the operand's name in messages: "its input", "its weights".
  void supports(size_t input, std::string_view role, std::initializer_list<Type> types) const;
  // An s32 or s64 tensor.
  void requires_indices(size_t input, std::string_view role) const;
  void requires_same_type(size_t input, size_t other) const;
  // Sets an output's type, or checks the one that was declared.
  void gives(Type type, size_t output = 0);
  // The output holds elements of the input as they are. Unless it declares a quantization of its
  // own, which then merely relabels them, it takes the input's.
  void moves(size_t input = 0, size_t output = 0);

  // Shape rules call this.
  void requires_rank(size_t input, std::string_view role, int rank) const;
};

// Refuses a value that lacks one scale and zero point for the whole tensor.
void require_per_tensor(const Value& value, std::string_view role);

inline constexpr int kAnyCount = INT32_MAX;

constexpr uint32_t input_mask(std::initializer_list<int> inputs) {
  uint32_t mask = 0;
  for (const int input : inputs) mask |= uint32_t{1} << input;
  return mask;
}

// The inputs [first, last) of a node.
struct InputRange {
  size_t first = 0;
  size_t last = 0;
};

// What passes know of an operator without naming it. The defaults promise nothing.
struct Traits {
  // Each output element follows from the input elements at the same place, after broadcasting.
  bool elementwise = false;
  // Each output element is a copy of an element of these inputs, or a fill value.
  InputRange moved_inputs;
  // Each element of the first input goes to one place in the output, and nothing else does.
  bool rearranges = false;
  // Shapes and indices alone decide which element is copied, and none is a fill value.
  bool only_copies = true;
  // If not 0, this input names axes of the first, and the operator treats all other axes alike.
  size_t axis_input = 0;
  // The outputs lack the axes that `axis_input` names.
  bool drops_axes = false;
  // Results on quantized values are rounded in a way that depends on which axes are named.
  bool rounds_by_axes = false;
  // The second input has an entry for each axis of the first, in order.
  bool has_axis_table = false;
  // What profiles call the node, if that is not the operator's name.
  const char* name = nullptr;
};

inline constexpr InputRange kFirstInput{0, 1};

// An operator of the IR. Each is one constant, declared with its attributes in ir/ops/.
// What passes both rules, the CPU engine runs, so kernels trust their arguments.
struct Op {
  const char* name;
  // Inputs past the first min_inputs may be absent, unless max_inputs is kAnyCount.
  int min_inputs = 1;
  int max_inputs = min_inputs;
  int outputs = 1;
  // The inputs whose contents decide an output's shape or a kernel's plan. They are always known
  // when a step is planned; before that, a shape rule that lacks them leaves dimensions dynamic.
  uint32_t planned_inputs = 0;
  // It reads its inputs' shapes and not their contents, so it folds wherever they are fixed.
  bool reads_only_shapes = false;
  // Only running it tells its outputs' shapes: its kernel calls StepContext::allocate_output.
  bool sized_by_running = false;
  // Each run gives other results.
  bool is_random = false;
  // Checks types, quantization and attributes, and sets the outputs' types. Shapes may be unranked.
  void (*type_rule)(Operands&);
  // Checks the inputs' shapes and sets the outputs'. Every input is ranked, but dimensions may be
  // dynamic. An output that it does not set is unranked.
  void (*shape_rule)(Operands&);
  Traits traits;
  // Optional. It adjusts the traits that depend on a node's attributes or inputs.
  void (*trait_rule)(const Node&, Traits&) = nullptr;

  // Whether constant inputs give constant outputs, which can be computed ahead.
  bool can_fold() const { return !sized_by_running && !is_random; }
  bool is_planned(size_t input) const { return input < 32 && (planned_inputs >> input & 1) != 0; }
};

// The node must have passed its type rule. The name is always set.
Traits traits_of(const Node& node);

// Rules that many operators share.
void moves_first_input(Operands& operands);
void keeps_first_shape(Operands& operands);

// A source operator that has no meaning here. The model can be inspected, and a delegate may take
// the node; the CPU engine refuses it.
struct Opaque {
  std::string reason;
};
NPU_FIELDS(Opaque, reason)
extern const Op kOpaque;

// A copy.
extern const Op kIdentity;

}  // namespace npu::ir
