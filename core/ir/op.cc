#include "ir/op.h"

namespace npu::ir {

void Operands::supports(size_t input, std::string_view role,
                        std::initializer_list<Type> types) const {
  if (is_one_of(in[input].type, types)) return;
  std::vector<std::string> names;
  for (const Type type : types) names.push_back(to_text(type));
  fail(ErrorKind::kUnsupported, "the type of ", role, " is ", in[input].type, ", not ",
       types.size() > 1 ? "one of " : "", join(names));
}

void Operands::requires_indices(size_t input, std::string_view role) const {
  supports(input, role, {Type::kS32, Type::kS64});
}

void Operands::requires_same_type(size_t input, size_t other) const {
  require(in[input].type == in[other].type, "input ", input, " is ", in[input].type, " but input ",
          other, " is ", in[other].type);
}

void Operands::gives(Type type, size_t output) {
  Value& value = out[output];
  require_support(!value.is_present() || value.type == type, "it gives ", type,
                  " from these inputs, and its output is declared as ", value.type);
  value.type = type;
}

void Operands::moves(size_t input, size_t output) {
  const Value& from = in[input];
  require_support(bit_width(from.type) >= 8, "the type of its input is ", from.type,
                  ", which is narrower than a byte");
  gives(from.type, output);
  if (!out[output].is_quantized() && from.is_quantized()) {
    require_per_tensor(from, "its input");
    out[output].quantization = from.quantization;
  }
}

void Operands::requires_rank(size_t input, std::string_view role, int rank) const {
  require(in[input].shape.rank() == rank, role, " must have ", counted(rank, "dimension"), ", got ",
          in[input].shape);
}

void require_per_tensor(const Value& value, std::string_view role) {
  require(value.is_quantized(), role, " is ", value.type, " without a scale");
  require_support(!value.quantization.is_per_axis(), role, " has a scale for each channel");
  require(value.scale() > 0, role, " has a scale of 0");
}

Traits traits_of(const Node& node) {
  Traits traits = node.op->traits;
  traits.name = node.op->name;
  if (traits.rearranges) traits.moved_inputs = kFirstInput;
  if (node.op->trait_rule != nullptr) node.op->trait_rule(node, traits);
  return traits;
}

void moves_first_input(Operands& operands) { operands.moves(); }

void keeps_first_shape(Operands& operands) { operands.out[0].shape = operands.in[0].shape; }

const Op kOpaque{
    .name = "opaque",
    .min_inputs = 0,
    .max_inputs = kAnyCount,
    .outputs = kAnyCount,
    .type_rule =
        [](Operands& operands) {
          fail(ErrorKind::kUnsupported, operands.attributes<Opaque>().reason);
        },
    .shape_rule = [](Operands&) {},
};

const Op kIdentity{
    .name = "identity",
    .type_rule =
        [](Operands& operands) {
          operands.gives(operands.in[0].type);
          Value& copy = operands.out[0];
          if (!copy.is_quantized()) copy.quantization = operands.in[0].quantization;
        },
    .shape_rule = keeps_first_shape,
    .traits = {.elementwise = true, .rearranges = true},
};

}  // namespace npu::ir
