#include "ir/ops/control.h"

#include <algorithm>
#include <set>

#include "formats/tflite/operator_reader.h"

namespace npu::tflite {
namespace {

using Argument = SubgraphReader::Argument;
using ir::ValueId;

// The operands of a loop or a branch. Handles are known already and constants can be packed at
// load, so both go straight into the subgraphs; only the rest is passed at run time.
struct Call {
  std::vector<Argument> arguments;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

Variable* variable_of(const SubgraphReader& subgraph, ValueId handle) {
  Variable* variable = subgraph.handle(handle);
  require_support(variable != nullptr, "it takes a resource that is not a known variable");
  return variable;
}

// Returns whether the input is passed at run time.
bool add_argument(OperatorReader& reader, ValueId input, bool never_changes, Call& call) {
  Argument& argument = call.arguments.emplace_back();
  if (reader.subgraph().is_resource(input)) {
    argument.variable = variable_of(reader.subgraph(), input);
  } else if (never_changes && reader.value(input).data) {
    argument.constant = reader.value(input);
  } else {
    call.inputs.push_back(input);
    return true;
  }
  return false;
}

std::vector<ValueId> results_of(SubgraphReader& subgraph, size_t count) {
  std::vector<ValueId> results = subgraph.results();
  require(results.size() == count, "a subgraph gives ", counted(results.size(), "output"), ", not ",
          count);
  return results;
}

bool assigns(const SubgraphReader& subgraph, Variable* variable) {
  const auto found = subgraph.bindings().find(variable);
  return found != subgraph.bindings().end() && found->second.current != found->second.entry;
}

// Passes the variables that either subgraph uses into both, and out again, and emits the node.
void emit_call(OperatorReader& reader, const ir::Op& op, SubgraphReader& first,
               SubgraphReader& second, Call call) {
  std::set<Variable*, Variable::Order> used;
  for (const SubgraphReader* subgraph : {&first, &second}) {
    for (const auto& [variable, binding] : subgraph->bindings()) used.insert(variable);
  }
  const bool is_loop = &op == &ir::kWhile;
  for (Variable* variable : used) {
    require_support(!is_loop || !assigns(first, variable), "its condition assigns to variable ",
                    quote(variable->first.name));
  }
  SubgraphReader& caller = reader.subgraph();
  for (Variable* variable : used) {
    const bool changes = assigns(first, variable) || assigns(second, variable);
    call.inputs.push_back(caller.current_value(variable));
    first.editor().mark_input(first.entry_value(variable));
    second.editor().mark_input(second.entry_value(variable));
    if (!is_loop && !changes) continue;
    call.outputs.push_back(changes ? caller.next_value(variable) : reader.add({}));
    if (!is_loop) first.editor().mark_output(first.current_value(variable));
    second.editor().mark_output(second.current_value(variable));
  }
  ir::Node& node = reader.emit(op, std::move(call.inputs), std::move(call.outputs));
  node.subgraphs.push_back(first.finish());
  node.subgraphs.push_back(second.finish());
}

void import_if(OperatorReader& reader) {
  const auto& options = reader.options<schema::IfOptions>();
  SubgraphReader& caller = reader.subgraph();
  Call call{.inputs = {reader.input(0)}};
  for (size_t index = 1; index < reader.inputs().size(); ++index) {
    add_argument(reader, reader.input(index), true, call);
  }
  SubgraphReader if_true = caller.call(options.then_subgraph(), call.arguments);
  SubgraphReader if_false = caller.call(options.else_subgraph(), call.arguments);
  const std::vector<ValueId> true_results = results_of(if_true, reader.outputs().size());
  const std::vector<ValueId> false_results = results_of(if_false, reader.outputs().size());
  for (size_t index = 0; index < true_results.size(); ++index) {
    const ValueId output = reader.output(index);
    if (caller.is_resource(output)) {
      Variable* variable = variable_of(if_true, true_results[index]);
      require_support(variable == if_false.handle(false_results[index]),
                      "it chooses between variables");
      caller.set_handle(output, variable);
    } else {
      call.outputs.push_back(output);
      if_true.editor().mark_output(true_results[index]);
      if_false.editor().mark_output(false_results[index]);
    }
  }
  emit_call(reader, ir::kIf, if_true, if_false, std::move(call));
}

void import_while(OperatorReader& reader) {
  const auto& options = reader.options<schema::WhileOptions>();
  SubgraphReader& caller = reader.subgraph();
  const size_t count = reader.inputs().size();
  const auto& source =
      entry(caller.file().model().subgraphs(), options.body_subgraph(), "subgraph");
  const std::vector<int64_t> taken = to_integers(source.inputs());
  const std::vector<int64_t> given = to_integers(source.outputs());
  require(reader.outputs().size() == count && taken.size() == count && given.size() == count,
          "it has ", counted(count, "input"), " and ", counted(reader.outputs().size(), "output"),
          ", and its body has ", taken.size(), " and ", given.size());
  Call call;
  std::vector<bool> is_carried(count);
  for (size_t index = 0; index < count; ++index) {
    is_carried[index] =
        add_argument(reader, reader.input(index), taken[index] == given[index], call);
  }
  SubgraphReader condition = caller.call(options.condition_subgraph(), call.arguments);
  SubgraphReader body = caller.call(options.body_subgraph(), call.arguments);
  condition.editor().mark_output(results_of(condition, 1)[0]);
  const std::vector<ValueId> results = body.results();
  for (size_t index = 0; index < count; ++index) {
    if (is_carried[index]) {
      call.outputs.push_back(reader.output(index));
      body.editor().mark_output(results[index]);
    } else if (Variable* variable = call.arguments[index].variable) {
      require_support(variable == body.handle(results[index]), "it chooses between variables");
      caller.set_handle(reader.output(index), variable);
    } else {
      reader.emit(ir::kIdentity, {reader.input(index)}, {reader.output(index)});
    }
  }
  emit_call(reader, ir::kWhile, condition, body, std::move(call));
}

// A composite names a function, such as attention, and carries a subgraph that computes it. That
// subgraph's nodes take its place.
void import_composite(OperatorReader& reader) {
  const auto& options = reader.more_options<schema::CompositeOptions>();
  Call call;
  for (size_t index = 0; index < reader.inputs().size(); ++index) {
    add_argument(reader, reader.input(index), true, call);
  }
  SubgraphReader callee = reader.subgraph().call(options.subgraph(), call.arguments);
  const std::vector<ValueId> results = results_of(callee, reader.outputs().size());
  require_support(callee.bindings().empty(), "its subgraph uses variables");

  for (const ValueId id : results) callee.editor().mark_output(id);
  reader.splice(callee.finish(), call.inputs, reader.outputs());
}

// Nearly always, all that CALL_ONCE does is give variables their first contents.
bool sets_first_contents(const SubgraphReader& caller, SubgraphReader& once) {
  return caller.is_main() && std::ranges::all_of(once.bindings(), [&](const auto& binding) {
           return !caller.bindings().contains(binding.first) && !binding.first->first.data &&
                  once.editor().value(binding.second.current).data;
         });
}

void import_call_once(OperatorReader& reader) {
  const int64_t index = reader.options<schema::CallOnceOptions>().subgraph();
  SubgraphReader& caller = reader.subgraph();
  Variable* done = caller.variables().flag("initialized", index);
  if (done->first.data) return;
  SubgraphReader once = caller.call(index, {});
  const bool yes = true;
  const ir::Value truth = ir::make_constant(ir::Type::kPred, {}, &yes);
  if (!caller.bindings().contains(done) && sets_first_contents(caller, once)) {
    for (const auto& [variable, binding] : once.bindings()) {
      const ir::Value& contents = once.editor().value(binding.current);
      variable->first.data = contents.data;
      variable->first.shape = variable->shape = contents.shape;
    }
    done->first.data = truth.data;
    return;
  }
  once.assign(done, once.editor().add(truth));
  SubgraphReader nothing(caller.file(), caller.variables(), index, &caller);
  emit_call(reader, ir::kIf, nothing, once, {.inputs = {caller.current_value(done)}});
}

void import_handle(OperatorReader& reader) {
  const auto& options = reader.options<schema::VariableOptions>();
  SubgraphReader& subgraph = reader.subgraph();
  const std::string container = to_string(options.container());
  const std::string name = to_string(options.name());
  subgraph.file().spend(std::ssize(container) + std::ssize(name));
  require(subgraph.is_resource(reader.output()), "its output is not a resource");
  subgraph.set_handle(reader.output(), subgraph.variables().resource(container, name));
}

void import_read(OperatorReader& reader) {
  Variable* variable = variable_of(reader.subgraph(), reader.input(0));
  require_support(variable->first.is_present(), "it reads variable ", quote(variable->first.name),
                  " before anything is assigned to it");
  variable->shape = ir::either(variable->shape, reader.value(reader.output()).shape);
  reader.emit(ir::kIdentity, {reader.subgraph().current_value(variable)}, reader.outputs());
}

void import_assign(OperatorReader& reader) {
  Variable* variable = variable_of(reader.subgraph(), reader.input(0));
  const ir::Value& contents = reader.value(reader.input(1));
  require_support(contents.is_present(), "it assigns a resource");
  ir::Shape example = contents.shape.has_rank() ? contents.shape : ir::Shape{};
  for (int axis = 0; axis < example.rank(); ++axis) example[axis] = ir::merge(example[axis], 1);
  variable->define(contents, example);
  reader.subgraph().assign(variable, reader.input(1));
}

OperatorRow with_handles(const char* name, const char* support, void (*import)(OperatorReader&)) {
  return {name, support, import, false, true};
}

}  // namespace

OperatorRows control_operators() {
  return {
      {"STABLEHLO_COMPOSITE", "runs the subgraph that it decomposes into", import_composite},
      with_handles("IF", "any", import_if),
      with_handles("WHILE", "any; the condition may not assign to variables", import_while),
      with_handles("CALL_ONCE", "runs again after a job's reset", import_call_once),
      with_handles("VAR_HANDLE", "each job has its own variables", import_handle),
      with_handles("READ_VARIABLE", "any", import_read),
      with_handles("ASSIGN_VARIABLE", "any", import_assign),
  };
}

}  // namespace npu::tflite
