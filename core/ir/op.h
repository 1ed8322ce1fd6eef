#pragma once

#include <any>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "base/error.h"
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

  // For type rules. `role` is the operand's name in messages: "its input", "its weights".
  void supports(size_t input, std::string_view role, std::initializer_list<Type> types) const;
  // An s32 or s64 tensor.
  void requires_indices(size_t input, std::string_view role) const;
  void requires_same_type(size_t input, size_t other) const;
  // Sets an output's type, or checks the one that was declared.
  void gives(Type type, size_t output = 0);
  // The output holds elements of the input as they are. Unless it declares a quantization of its
  // own, which then merely relabels them, it takes the input's.
  void moves(size_t input = 0, size_t output = 0);

  // For shape rules.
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

// An operator of the IR. Each is one constant, declared with its attributes in ir/ops/.
// What passes both rules, the CPU engine runs, so kernels trust their arguments.
struct Op {
  const char* name;
  // Inputs past the first min_inputs may be absent, unless max_inputs is kAnyCount.
  int min_inputs = 1;
  int max_inputs = min_inputs;
  int outputs = 1;
  // The inputs whose contents decide an output's shape or a kernel's plan. They are always known
  // when a step is planned; before that, a shape rule that lacks them leaves dimensions open.
  uint32_t planned_inputs = 0;
  // It reads its inputs' shapes and not their contents, so it folds wherever they are fixed.
  bool reads_only_shapes = false;
  // Only running it tells its outputs' shapes: its kernel calls Frame::allocate_output.
  bool sized_by_running = false;
  // Checks types, quantization and attributes, and sets the outputs' types. Shapes may be unranked.
  void (*type_rule)(Operands&);
  // Checks the inputs' shapes and sets the outputs'. Every input is ranked, but dimensions may be
  // open. An output that it does not set is unranked.
  void (*shape_rule)(Operands&);

  bool is_planned(size_t input) const { return input < 32 && (planned_inputs >> input & 1) != 0; }
};

// Rules that many operators share.
void moves_first_input(Operands& operands);
void keeps_first_shape(Operands& operands);

// A source operator that has no meaning here. The model can be inspected, and a delegate may take
// the node; the CPU engine refuses it.
struct Opaque {
  std::string reason;
};
extern const Op kOpaque;

// A copy.
extern const Op kIdentity;

}  // namespace npu::ir
