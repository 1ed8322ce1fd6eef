#include "ir/ops/control.h"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>

#include "formats/onnx/operators.h"
#include "formats/onnx/scope.h"
#include "ir/ops/shapes.h"

namespace npu::onnx {
namespace {

using Results = std::vector<Operand>;

Ids ids_of(const Results& operands) {
  Ids ids;
  for (const Operand& operand : operands) ids.push_back(operand.id);
  return ids;
}

void give_results(NodeReader& reader, const Results& results) {
  require(reader.output_count() <= results.size(), "its subgraph gives ",
          counted(results.size(), "result"), ", not ", reader.output_count());
  for (size_t index = 0; index < results.size(); ++index) {
    reader.give(results[index].id, index, results[index].source_type);
  }
}

// A subgraph that cannot run makes the node around it opaque, for the same reasons.
void require_runnable(const Draft& draft, const Results& results) {
  const auto is_typed = [&](const Operand& result) { return draft.value(result.id).is_present(); };
  if (!std::ranges::all_of(results, is_typed)) {
    const std::string held = join(draft.refusals());
    fail(ErrorKind::kUnsupported,
         held.empty() ? "it reads a value that cannot be computed" : cat("it holds ", held));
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
    require_support(reader.value(result.id).is_present(), "its branch cannot run");
    result.id = reader.compute(ir::kGuard, {reader.input(0), result.id}, guard);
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
  give_results(reader, results[0]);
}

// What Loop and Scan have in common. A turn takes (turn, goes on, variables...), and gives (goes
// on, variables..., elements...). Each element is stacked with those of the other turns.
class LoopWriter {
 public:
  using Turn = std::function<Results(Emitter& inside, const Results& inputs)>;

  LoopWriter(NodeReader& reader, Id most_turns, Turn turn)
      : reader_(reader), most_turns_(most_turns), turn_(std::move(turn)) {}

  // Gives (variables..., stacks...).
  Results write(Id goes_on, const Results& variables) {
    const Id zero = reader_.integer(0);
    first_ = {{zero, Type::kS64}, {within_limit(reader_, zero, goes_on), Type::kPred}};
    first_.insert(first_.end(), variables.begin(), variables.end());
    for (const Operand& operand : first_) shapes_.push_back(reader_.shape(operand.id));
    // Lowering folds what it knows of shapes, so it is done again if the body changes one.
    while (true) {
      Draft body(&reader_.draft());
      Emitter inside(body, reader_.source());
      Results inputs = first_;
      for (size_t index = 0; index < inputs.size(); ++index) {
        inputs[index].id = body.add_input({reader_.type(first_[index].id), shapes_[index]});
      }
      Results results = turn_(inside, inputs);
      require_runnable(body, results);
      require(results.size() + 1 >= inputs.size(), "its body gives too few results");
      const Id next = inside.plus(inputs[0].id, inside.integer(1));
      results[0].id = within_limit(inside, next, results[0].id);
      results.insert(results.begin(), {next, Type::kS64});
      if (keeps_shapes(inside, results)) return finish(inside, results);
    }
  }

 private:
  Id within_limit(Emitter& emit, Id turn, Id goes_on) const {
    goes_on = emit.reshape(goes_on, {});
    if (most_turns_ == ir::kAbsent) return goes_on;
    const Id limit = emit.reshape(emit.draft().bring(reader_.draft(), most_turns_), {});
    return emit.binary(BinaryFunction::kAnd, goes_on,
                       emit.binary(BinaryFunction::kLess, turn, limit));
  }

  bool keeps_shapes(const Emitter& inside, const Results& results) {
    const std::vector<ir::Shape> before = shapes_;
    for (size_t index = 2; index < shapes_.size(); ++index) {
      shapes_[index] = ir::either(shapes_[index], inside.shape(results[index].id));
    }
    return shapes_ == before;
  }

  // A stack is gathered flat, beside its element's shape, which only a turn may be able to tell.
  Results finish(Emitter& inside, Results results) {
    Draft& body = inside.draft();
    const size_t carried = first_.size();
    ir::Node node{.op = &ir::kWhile, .inputs = ids_of(first_), .source = reader_.source()};
    Ids next = ids_of({results.begin(), results.begin() + std::ssize(first_)});
    ir::While loop;
    for (const Operand& element : std::span(results).subspan(carried)) {
      const Type type = inside.type(element.id);
      const ir::Shape& shape = inside.shape(element.id);
      Integers empty(shape.begin(), shape.end());
      std::ranges::replace(empty, ir::kDynamic, 0);
      node.inputs.push_back(reader_.constant(ir::make_constant(type, {0}, nullptr)));
      node.inputs.push_back(reader_.integers(empty));
      loop.stacks.push_back(next.size());
      body.add_input({type, {0}});
      body.add_input({Type::kS64, {shape.rank()}});
      next.push_back(inside.reshape(element.id, {-1}));
      next.push_back(inside.shape_of(element.id));
    }
    node.attributes = std::move(loop);
    for (const auto& [outer, inner] : body.captures()) {
      node.inputs.push_back(outer);
      next.push_back(inner);
    }

    std::vector<ir::Shape> element_shapes;
    for (const Operand& result : results) element_shapes.push_back(inside.shape(result.id));
    ir::Graph turn = body.finish(next);
    Draft condition(&reader_.draft());
    for (const Id id : turn.inputs) condition.add_input(turn.values[id]);
    node.subgraphs.push_back(condition.finish({1}));
    node.subgraphs.push_back(std::move(turn));
    const Ids last = reader_.draft().add_node(std::move(node), std::vector<ir::Value>(next.size()));

    for (size_t index = 0; index < results.size(); ++index) {
      if (index < carried) {
        results[index].id = last[index];
        continue;
      }
      const size_t stack = 2 * index - carried;
      const ir::Shape& element = element_shapes[index];
      ir::Shape known = element.has_rank() ? ir::Shape{ir::kDynamic} : element;
      for (const int64_t size : element) known.push_back(size);
      const Id sizes = reader_.concatenate({reader_.reshape(last[0], {1}), last[stack + 1]});
      results[index].id =
          reader_.compute(ir::kReshape, {last[stack], sizes}, ir::Reshape{.known = known});
    }
    return {results.begin() + 2, results.end()};
  }

  NodeReader& reader_;
  const Id most_turns_;
  const Turn turn_;
  Results first_;
  std::vector<ir::Shape> shapes_;
};

Results operands_between(const NodeReader& reader, size_t first, size_t last) {
  Results operands;
  for (size_t index = first; index < last; ++index) {
    operands.push_back({reader.input(index), reader.source_type(index)});
  }
  return operands;
}

void import_loop(NodeReader& reader) {
  const bool has_condition = reader.has_input(1);
  const proto::Graph& body = reader.get_graph("body");
  const auto turn = [&](Emitter& inside, Results inputs) {
    // The count and the condition are scalars, unless the body declares them as vectors.
    for (size_t index = 0; index < std::min<size_t>(body.inputs.size(), 2); ++index) {
      const auto& declared = body.inputs[index].dimensions;
      if (declared && declared->size() == 1)
        inputs[index].id = inside.reshape(inputs[index].id, {1});
    }
    Results results = Scope(reader.scope(), inside.draft()).read(body, inputs);
    require(!results.empty(), "its body gives no condition");
    return results;
  };
  const Id goes_on = has_condition ? reader.input(1) : reader.scalar(1, Type::kPred);
  give_results(reader, LoopWriter(reader, reader.optional_input(0), turn)
                           .write(goes_on, operands_between(reader, 2, reader.input_count())));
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
    results.insert(results.begin(), inputs[1]);
    return results;
  };
  Results results = LoopWriter(reader, reader.dimension(scanned[0].id, axes[0]), turn)
                        .write(reader.scalar(1, Type::kPred), operands_between(reader, 0, states));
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
      {"Loop", "body", "", import_loop},
      {"Scan",
       "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
       "scan_output_directions",
       "from opset 9", import_scan},
  };
}

}  // namespace npu::onnx
