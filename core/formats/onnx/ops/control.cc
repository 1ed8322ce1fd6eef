#include "ir/ops/control.h"

#include <algorithm>
#include <array>
#include <optional>

#include "formats/onnx/loop.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/scope.h"
#include "formats/onnx/sequence.h"
#include "ir/ops/shapes.h"

namespace npu::onnx {
namespace {

void give_results(NodeReader& reader, const Results& results) {
  require(reader.output_count() <= results.size(), "its subgraph gives ",
          counted(results.size(), "result"), ", not ", reader.output_count());
  for (size_t index = 0; index < results.size(); ++index) {
    reader.give(results[index], index);
  }
}

Results read_branch(const NodeReader& reader, bool truth, Draft& draft) {
  return Scope(reader.scope(), draft).read(reader.get_graph(truth ? "then_branch" : "else_branch"));
}

// Exporters branch on shapes that they could not see, so one side may make no sense for those that
// we do. That is an error only for a run that takes it.
void take_only_branch(NodeReader& reader, bool truth, const Error& other) {
  Results results = read_branch(reader, truth, reader.draft());
  const ir::Guard guard{truth, cat("these shapes do not fit the branch taken: ", other.detail())};
  for (Operand& result : results) {
    if (result.form == Form::kList && !result.parts.empty()) result = packed(reader, result);
    Id& id = result.parts.empty() ? result.id : result.parts[kItemElements];
    require_support(id != ir::kAbsent && reader.value(id).is_present(), "its branch cannot run");
    id = reader.compute(ir::kGuard, {reader.input(0), id}, guard);
  }
  give_results(reader, results);
}

void import_if(NodeReader& reader) {
  const ir::Value& condition = reader.value(reader.input(0));
  if (condition.data && condition.type == Type::kPred && condition.elements() == 1) {
    return give_results(reader, read_branch(reader, *condition.data->data<bool>(), reader.draft()));
  }
  std::array<Draft, 2> drafts{Draft(&reader.draft(), true), Draft(&reader.draft(), true)};
  std::array<Results, 2> results;
  for (const int side : {0, 1}) {
    try {
      results[side] = read_branch(reader, side == 0, drafts[side]);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kInvalidModel) throw;
      return take_only_branch(reader, side != 0, error);
    }
    require_runnable(drafts[side], results[side]);
  }
  require(results[0].size() == results[1].size(), "its branches give ", results[0].size(), " and ",
          results[1].size(), " results");
  std::array<Emitter, 2> inside{Emitter(drafts[0], reader.source()),
                                Emitter(drafts[1], reader.source())};
  Results forms;
  for (size_t index = 0; index < results[0].size(); ++index)
    forms.push_back(either_form(inside[0], results[0][index], inside[1], results[1][index]));
  for (const int side : {0, 1}) results[side] = as_tensors(inside[side], results[side]);
  for (const int side : {0, 1}) {
    for (const auto& [id, inner] : drafts[side].captures())
      drafts[1 - side].bring(reader.draft(), id);
  }
  ir::Node node{.op = &ir::kIf, .inputs = {reader.input(0)}, .source = reader.source()};
  for (const auto& [id, inner] : drafts[0].captures()) node.inputs.push_back(id);
  for (const int side : {0, 1})
    node.subgraphs.push_back(drafts[side].finish(ids_of(results[side])));
  const Ids outputs =
      reader.draft().add_node(std::move(node), std::vector<ir::Value>(results[0].size()));
  for (size_t index = 0; index < outputs.size(); ++index) results[0][index].id = outputs[index];
  give_results(reader, regrouped(results[0], forms));
}

Results operands_between(const NodeReader& reader, size_t first, size_t last) {
  Results operands;
  for (size_t index = first; index < last; ++index) {
    require(reader.operand(index).exists(), "input ", index, " is missing");
    operands.push_back(reader.operand(index));
  }
  return operands;
}

void import_loop(NodeReader& reader) {
  const bool has_condition = reader.has_input(1);
  const proto::Graph& body = reader.get_graph("body");
  const Results variables = operands_between(reader, 2, reader.input_count());
  // The count and the condition come first. Nothing is known of the sizes of a sequence's items.
  Results forms(2);
  for (const Operand& variable : variables) {
    ir::Shape& item = forms.emplace_back(either_form(reader, variable, reader, variable)).item;
    const size_t input = forms.size() - 1;
    // An empty sequence has no item to tell their rank.
    if (!item.has_rank() && variable.is_sequence() && input < body.inputs.size() &&
        body.inputs[input].dimensions)
      item = ir::Shape(*body.inputs[input].dimensions);
    if (item.has_rank()) item = ir::Shape::dynamic(item.rank());
  }
  Results last_forms(variables.size());
  const auto turn = [&](Emitter& inside, Results inputs) {
    inputs = regrouped(inputs, forms);
    // The count and the condition are scalars, unless the body declares them as vectors.
    for (size_t index = 0; index < std::min<size_t>(body.inputs.size(), 2); ++index) {
      const auto& declared = body.inputs[index].dimensions;
      if (declared && declared->size() == 1)
        inputs[index].id = inside.reshape(inputs[index].id, {1});
    }
    Results results = Scope(reader.scope(), inside.draft()).read(body, inputs);
    require(results.size() > variables.size(), "its body gives too few results");
    require_runnable(inside.draft(), results);
    for (size_t index = 0; index < results.size(); ++index) {
      if (index > 0 && index <= variables.size()) {
        last_forms[index - 1] = either_form(reader, variables[index - 1], inside, results[index]);
      } else {
        require(!results[index].is_sequence(), "its body gives a sequence for a tensor");
      }
    }
    return as_tensors(inside, results);
  };
  const Id goes_on = has_condition ? reader.input(1) : reader.scalar(1, Type::kPred);
  const Results results =
      write_loop(reader, reader.optional_input(0), goes_on, as_tensors(reader, variables), turn);
  give_results(reader, regrouped(results, last_forms));
}

int64_t listed_or_zero(const NodeReader& reader, std::string_view name, size_t index) {
  const Integers numbers = reader.get_integers(name);
  require(numbers.empty() || index < numbers.size(), "its ", name, " are too few");
  return numbers.empty() ? 0 : numbers[index];
}

Id reversed_along(Emitter& emit, Id x, int64_t axis) {
  return emit.compute(ir::kReverse, {x, emit.integers({axis})});
}

void import_scan(NodeReader& reader) {
  require_support(reader.opset() >= 9, "it is of opset ", reader.opset());
  const int64_t count = reader.get_integer("num_scan_inputs");
  require(count >= 1 && count <= static_cast<int64_t>(reader.input_count()), "it scans ", count,
          " of its ", counted(reader.input_count(), "input"));
  const size_t states = reader.input_count() - count;
  Results scanned = operands_between(reader, states, reader.input_count());
  Integers axes;
  for (Operand& input : scanned) {
    const size_t index = axes.size();
    axes.push_back(listed_or_zero(reader, "scan_input_axes", index));
    if (listed_or_zero(reader, "scan_input_directions", index) != 0) {
      input.id = reversed_along(reader, input.id, axes.back());
    }
  }

  const auto turn = [&](Emitter& inside, const Results& inputs) {
    Results given(inputs.begin() + 2, inputs.end());
    for (size_t index = 0; index < scanned.size(); ++index) {
      const Id whole = inside.draft().bring(reader.draft(), scanned[index].id);
      given.push_back(
          {inside.gather(whole, inputs[0].id, axes[index]), scanned[index].source_type});
    }
    Results results = Scope(reader.scope(), inside.draft()).read(reader.get_graph("body"), given);
    require(std::ranges::count(results, Form::kTensor, &Operand::form) == std::ssize(results),
            "its body gives other things than tensors");
    results.insert(results.begin(), inputs[1]);
    return results;
  };
  Results results =
      write_loop(reader, reader.dimension(scanned[0].id, axes[0]), reader.scalar(1, Type::kPred),
                 operands_between(reader, 0, states), turn);
  for (size_t index = 0; states + index < results.size(); ++index) {
    Id& stack = results[states + index].id;
    if (listed_or_zero(reader, "scan_output_directions", index) != 0) {
      stack = reversed_along(reader, stack, 0);
    }
    if (const int64_t axis = listed_or_zero(reader, "scan_output_axes", index); axis != 0) {
      stack = reader.move_axis(stack, 0, reader.axis(stack, axis), reader.rank(stack));
    }
  }
  give_results(reader, results);
}

}  // namespace

OperatorRows control_operators() {
  return {
      {"If", "else_branch then_branch", "", import_if},
      {"Loop", "body", "", import_loop, kNewestOpset, Takes::kAnything},
      {"Scan",
       "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
       "scan_output_directions",
       "from opset 9", import_scan},
  };
}

}  // namespace npu::onnx
