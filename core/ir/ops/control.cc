#include "ir/ops/control.h"

#include <algorithm>

#include "ir/check.h"

namespace npu::ir {
namespace {

using Shapes = std::vector<Shape>;

void require_types(const Graph& graph, std::span<const ValueId> ids, std::span<const Value> values,
                   std::string_view role, std::string_view noun) {
  require(ids.size() == values.size(), role, " has ", counted(ids.size(), noun), ", not ",
          values.size());
  for (size_t index = 0; index < ids.size(); ++index) {
    require(graph.values[ids[index]].type == values[index].type, noun, " ", index, " of ", role,
            " is ", graph.values[ids[index]].type, ", not ", values[index].type);
  }
}

void require_predicate(const Value& condition) {
  require(condition.type == Type::kPred && compatible(condition.elements(), 1),
          "its condition must be one pred, got ", condition);
}

void give_like(Operands& operands, size_t output, const Value& model) {
  operands.gives(model.type, output);
  Value& value = operands.out[output];
  if (!value.is_quantized()) value.quantization = model.quantization;
}

Shapes shapes_of(std::span<const Value> values) {
  Shapes shapes;
  for (const Value& value : values) shapes.push_back(value.shape);
  return shapes;
}

Shapes result_shapes(const Graph& graph, const Shapes& inputs) {
  std::vector<Value> values = graph.values;
  for (size_t index = 0; index < inputs.size(); ++index) {
    values[graph.inputs[index]].shape = inputs[index];
  }
  Shapes results(graph.outputs.size(), Shape::unranked());
  try {
    for (const Node& node : graph.nodes) infer(node, values);
  } catch (const Error&) {
    // The condition may keep these shapes from ever reaching the graph. If not, the run says why.
    return results;
  }
  for (size_t index = 0; index < results.size(); ++index) {
    results[index] = values[graph.outputs[index]].shape;
  }
  return results;
}

// Returns how many levels of subgraphs lie under the node.
int height(const Node& node) {
  int levels = 0;
  for (const Graph& graph : node.subgraphs) {
    levels = std::max(levels, 1);
    for (const Node& inner : graph.nodes) levels = std::max(levels, 1 + height(inner));
  }
  return levels;
}

void if_type(Operands& operands) {
  const std::vector<Graph>& branches = operands.node->subgraphs;
  require(branches.size() == 2, "it has ", counted(branches.size(), "subgraph"), ", not 2");
  require_predicate(operands.in[0]);
  for (const Graph& branch : branches) {
    require_types(branch, branch.inputs, std::span(operands.in).subspan(1), "a branch", "input");
    for (size_t index = 0; index < std::min(branch.outputs.size(), operands.out.size()); ++index) {
      if (&branch == &branches[0]) give_like(operands, index, branch.values[branch.outputs[index]]);
    }
    require_types(branch, branch.outputs, operands.out, "a branch", "output");
  }
}

void if_shape(Operands& operands) {
  const Shapes inputs = shapes_of(std::span(operands.in).subspan(1));
  const Shapes if_true = result_shapes(operands.node->subgraphs[0], inputs);
  const Shapes if_false = result_shapes(operands.node->subgraphs[1], inputs);
  for (size_t index = 0; index < operands.out.size(); ++index) {
    operands.out[index].shape = either(if_true[index], if_false[index]);
  }
}

void while_type(Operands& operands) {
  const std::vector<Graph>& subgraphs = operands.node->subgraphs;
  require(subgraphs.size() == 2, "it has ", counted(subgraphs.size(), "subgraph"), ", not 2");
  const Graph& condition = subgraphs[0];
  const Graph& body = subgraphs[1];
  require_types(condition, condition.inputs, operands.in, "its condition", "input");
  require(condition.outputs.size() == 1, "its condition has ",
          counted(condition.outputs.size(), "output"), ", not 1");
  require_predicate(condition.values[condition.outputs[0]]);
  require_types(body, body.inputs, operands.in, "its body", "input");
  require_types(body, body.outputs, operands.in, "its body", "output");
  require(operands.out.size() == operands.in.size(), "it has ",
          counted(operands.in.size(), "input"), " and ", counted(operands.out.size(), "output"));
  for (size_t index = 0; index < operands.in.size(); ++index) {
    give_like(operands, index, operands.in[index]);
  }
}

// Opens dimensions until the body keeps all that is still known.
void while_shape(Operands& operands) {
  // Nested loops multiply their passes, so only the innermost get more than one.
  const int passes = height(*operands.node) <= 2 ? 8 : 1;
  const std::vector<size_t> stacks = While::of(*operands.node).stacks;
  Shapes shapes = shapes_of(operands.in);
  for (int pass = 0; pass < passes; ++pass) {
    Shapes next = result_shapes(operands.node->subgraphs[1], shapes);
    for (const size_t stack : stacks) next[stack] = shapes[stack];
    std::ranges::transform(next, shapes, next.begin(), either);
    if (next == shapes) {
      for (size_t index = 0; index < next.size(); ++index) operands.out[index].shape = next[index];
      break;
    }
    shapes = std::move(next);
  }
  for (const size_t stack : stacks) operands.out[stack].shape = {kDynamic};
}

}  // namespace

While While::of(const Node& node) {
  const auto* given = std::any_cast<While>(&node.attributes);
  return given != nullptr ? *given : While{};
}

Shape either(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank()) return Shape::unranked();
  Shape shape = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis]) shape[axis] = kDynamic;
  }
  return shape;
}

const Op kIf{
    .name = "if",
    .max_inputs = kAnyCount,
    .outputs = kAnyCount,
    .sized_by_running = true,
    .type_rule = if_type,
    .shape_rule = if_shape,
};

const Op kGuard{
    .name = "guard",
    .min_inputs = 2,
    .type_rule =
        [](Operands& operands) {
          require_predicate(operands.in[0]);
          give_like(operands, 0, operands.in[1]);
        },
    .shape_rule =
        [](Operands& operands) {
          require_predicate(operands.in[0]);
          operands.out[0].shape = operands.in[1].shape;
        },
};

const Op kWhile{
    .name = "while",
    .min_inputs = 0,
    .max_inputs = kAnyCount,
    .outputs = kAnyCount,
    .sized_by_running = true,
    .type_rule = while_type,
    .shape_rule = while_shape,
};

}  // namespace npu::ir
