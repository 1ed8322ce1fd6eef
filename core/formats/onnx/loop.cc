#include "formats/onnx/loop.h"

#include <algorithm>
#include <utility>

#include "ir/ops/control.h"
#include "ir/ops/shapes.h"

namespace npu::onnx {
namespace {

class LoopWriter {
 public:
  LoopWriter(Emitter& outside, Id most_turns, Turn turn)
      : outside_(outside), most_turns_(most_turns), turn_(std::move(turn)) {}

  Results write(Id goes_on, const Results& variables) {
    const Id zero = outside_.integer(0);
    first_ = {{zero, Type::kS64}, {within_limit(outside_, zero, goes_on), Type::kPred}};
    first_.insert(first_.end(), variables.begin(), variables.end());
    for (const Operand& operand : first_) shapes_.push_back(outside_.shape(operand.id));
    // Lowering folds what it knows of shapes, so it is done again if the body changes one.
    while (true) {
      Draft body(&outside_.draft());
      Emitter inside(body, outside_.source());
      Results inputs = first_;
      for (size_t index = 0; index < inputs.size(); ++index) {
        inputs[index].id = body.add_input({outside_.type(first_[index].id), shapes_[index]});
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
    const Id limit = emit.reshape(emit.draft().bring(outside_.draft(), most_turns_), {});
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
    ir::Node node{.op = &ir::kWhile, .inputs = ids_of(first_), .source = outside_.source()};
    Ids next = ids_of({results.begin(), results.begin() + std::ssize(first_)});
    ir::While loop;
    for (const Operand& element : std::span(results).subspan(carried)) {
      const Type type = inside.type(element.id);
      const ir::Shape& shape = inside.shape(element.id);
      Integers empty(shape.begin(), shape.end());
      std::ranges::replace(empty, ir::kDynamic, 0);
      node.inputs.push_back(outside_.constant(ir::make_constant(type, {0}, nullptr)));
      node.inputs.push_back(outside_.integers(empty));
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
    Draft condition(&outside_.draft());
    for (const Id id : turn.inputs) condition.add_input(turn.values[id]);
    node.subgraphs.push_back(condition.finish({1}));
    node.subgraphs.push_back(std::move(turn));
    const Ids last =
        outside_.draft().add_node(std::move(node), std::vector<ir::Value>(next.size()));

    for (size_t index = 0; index < results.size(); ++index) {
      if (index < carried) {
        results[index].id = last[index];
        continue;
      }
      const size_t stack = 2 * index - carried;
      const ir::Shape& element = element_shapes[index];
      ir::Shape known = element.has_rank() ? ir::Shape{ir::kDynamic} : element;
      for (const int64_t size : element) known.push_back(size);
      const Id sizes = outside_.concatenate({outside_.reshape(last[0], {1}), last[stack + 1]});
      results[index].id =
          outside_.compute(ir::kReshape, {last[stack], sizes}, ir::Reshape{.known = known});
    }
    return {results.begin() + 2, results.end()};
  }

  Emitter& outside_;
  const Id most_turns_;
  const Turn turn_;
  Results first_;
  std::vector<ir::Shape> shapes_;
};

}  // namespace

Results write_loop(Emitter& outside, Id most_turns, Id goes_on, const Results& variables,
                   const Turn& turn) {
  return LoopWriter(outside, most_turns, turn).write(goes_on, variables);
}

Ids ids_of(const Results& operands) {
  Ids ids;
  for (const Operand& operand : operands) ids.push_back(operand.id);
  return ids;
}

void require_runnable(const Draft& draft, const Results& results) {
  const auto is_typed = [&](const Operand& result) {
    return result.id == ir::kAbsent || draft.value(result.id).is_present();
  };
  if (!std::ranges::all_of(results, is_typed)) {
    const std::string held = join(draft.refusals());
    fail(ErrorKind::kUnsupported,
         held.empty() ? "it reads a value that cannot be computed" : cat("it holds ", held));
  }
}

}  // namespace npu::onnx
