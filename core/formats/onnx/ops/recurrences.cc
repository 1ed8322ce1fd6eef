// Operators that carry a state along an axis, other than the classic recurrent layers.

#include <limits>

#include "formats/lowering/convolution.h"
#include "formats/onnx/choice.h"
#include "formats/onnx/loop.h"
#include "formats/onnx/operators.h"

namespace npu::onnx {
namespace {

Id zeros_of(Emitter& emit, Type type, const Ids& sizes) {
  return emit.broadcast(emit.scalar(0, type), emit.concatenate(sizes));
}

void import_causal_convolution(NodeReader& reader) {
  const Id x = reader.input(0);
  const Id weights = reader.input(1);
  require(reader.rank(x) == 3 && reader.rank(weights) == 3,
          "its input and its weights must have 3 dimensions");
  const ir::Slide slide{.dilation = reader.get_integer("dilation", 1)};
  const int64_t history =
      ir::sweep(slide, ir::kDynamic, kernel_size(reader, weights, 2)).span(1) - 1;
  const Id past = reader.has_input(3)
                      ? reader.input(3)
                      : zeros_of(reader, reader.type(x),
                                 {reader.dimensions(x, 0, 2), reader.integers({history})});
  require(ir::compatible(reader.shape(past), {ir::kDynamic, ir::kDynamic, history}),
          "its state must hold ", history, " steps, got ", reader.shape(past));
  const Id whole = reader.concatenate({past, x}, 2);
  // One more step, which is dropped again, lets an input be empty.
  lowering::Convolution convolution{reader.pad(reader.channels_last(whole, 3), {{}, {0, 1}, {}}),
                                    reader.channels_last(weights, 3), reader.optional_input(2)};
  convolution.linear.expected_groups = kernel_size(reader, weights, 0);
  const Id y = reader.channels_first(
      reader.slice(slide_over(reader, ir::kConvolution, convolution, {slide}), 1, 0, -1), 3);
  const bool has_silu =
      read_choice<bool>(reader, "activation", {{"none", false}, {"silu", true}, {"swish", true}});
  reader.give(has_silu ? reader.unary(UnaryFunction::kSilu, y) : y);
  reader.give(history == 0 ? past : reader.slice(whole, 2, -history), 1);
}

// [batch, steps, heads * size] to [steps, batch, heads, size].
Id by_step(Emitter& emit, Id x, int64_t heads) {
  require(emit.rank(x) == 3, "an input must have 3 dimensions, got ", emit.shape(x));
  const Id sizes = emit.concatenate({emit.dimensions(x, 0, 2), emit.integers({heads}),
                                     emit.over(emit.dimension(x, 2), emit.integer(heads))});
  return emit.transpose(emit.reshape_to(x, sizes), {1, 0, 2, 3});
}

// Each head's state is a matrix, which decays, and gains the outer product of a key and a value.
void import_linear_attention(NodeReader& reader) {
  enum Input { kQuery, kKey, kValue, kPast, kDecay, kRate };
  using Rule = std::pair<bool, bool>;
  const Rule rule = read_choice<Rule>(reader, "update_rule",
                                      {{"gated_delta", {true, true}},
                                       {"linear", {false, false}},
                                       {"gated", {true, false}},
                                       {"delta", {false, true}}});
  require(rule == Rule(reader.has_input(kDecay), reader.has_input(kRate)),
          "its inputs do not fit its update_rule");
  const int64_t query_heads = reader.get_integer("q_num_heads");
  const int64_t key_heads = reader.get_integer("kv_num_heads");
  const int64_t value_heads = reader.get_integer("v_num_heads", 0);
  const int64_t heads = value_heads != 0 ? value_heads : key_heads;
  require(key_heads > 0 && heads > 0 && query_heads > 0 && query_heads % key_heads == 0 &&
              heads % key_heads == 0 && (value_heads == 0 || query_heads == key_heads) &&
              std::max(heads, query_heads) <= limits::kElements,
          "its counts of heads do not fit each other");
  const auto shared = [&](Id x) {
    return heads == key_heads ? x
                              : reader.gather(x,
                                              reader.over(reader.count_up(reader.integer(heads)),
                                                          reader.integer(heads / key_heads)),
                                              2);
  };
  const Id keys = shared(by_step(reader, reader.input(kKey), key_heads));
  const Id values = by_step(reader, reader.input(kValue), heads);
  const Id depth = reader.dimension(keys, 3);
  const Id grouped = reader.concatenate(
      {reader.dimensions(values, 0, 3), reader.integers({query_heads / key_heads}), depth});
  const Id queries =
      reader.reshape_to(shared(by_step(reader, reader.input(kQuery), query_heads)), grouped);
  const Id decays =
      rule.first ? reader.unary(UnaryFunction::kExp, by_step(reader, reader.input(kDecay), heads))
                 : ir::kAbsent;
  const Id rates = rule.second ? reader.transpose(reader.input(kRate), {1, 0, 2}) : ir::kAbsent;
  const Id first =
      reader.has_input(kPast)
          ? reader.input(kPast)
          : zeros_of(reader, Type::kF32,
                     {reader.dimensions(values, 1, 3), depth, reader.dimension(values, 3)});

  const auto turn = [&](Emitter& emit, const Results& inputs) {
    const auto now = [&](Id all, const Integers& added) {
      return emit.expand_dimensions(
          emit.gather(emit.draft().bring(reader.draft(), all), inputs[0].id), added);
    };
    Id state = decays == ir::kAbsent ? inputs[2].id : emit.times(inputs[2].id, now(decays, {3}));
    Id value = now(values, {2});
    if (rates != ir::kAbsent)
      value = emit.times(now(rates, {2, 3}), emit.minus(value, emit.matmul(now(keys, {2}), state)));
    state = emit.plus(state, emit.times(now(keys, {3}), value));
    Results results{inputs[1], {state}, {emit.matmul(now(queries, {}), state)}};
    if (reader.wants_output(2)) results.push_back({state});
    return results;
  };
  const Id steps = reader.dimension(values, 0);
  const Results results = write_loop(reader, steps, reader.scalar(1, Type::kPred), {{first}}, turn);
  const float given_scale = reader.get_real("scale", 0.0F);
  const Id scale = given_scale != 0
                       ? reader.scalar(given_scale)
                       : reader.unary(UnaryFunction::kRsqrt, reader.cast(depth, Type::kF32));
  const Id width = reader.times(reader.dimension(reader.input(kValue), 2),
                                reader.integer(query_heads / key_heads));
  const Id outputs = reader.reshape_to(
      results[1].id, reader.concatenate({reader.dimensions(values, 0, 2), width}));
  reader.give(reader.times(reader.transpose(outputs, {1, 0, 2}), scale));
  const Type state_type = reader.source_type(reader.has_input(kPast) ? kPast : kQuery);
  reader.give(results[0].id, 1, state_type);
  if (!reader.wants_output(2)) return;
  reader.give(
      reader.transpose(
          reader.reshape_to(results[2].id, reader.concatenate({steps, reader.shape_of(first)})),
          {1, 0, 2, 3, 4}),
      2, state_type);
}

void import_log_cumulative_sum(NodeReader& reader) {
  const int rank = reader.rank(reader.input(0));
  const int axis = reader.axis(reader.input(0), reader.get_integer("axis", 0));
  const Id x = reader.move_axis(reader.input(0), axis, 0, rank);
  const Id nothing =
      reader.broadcast(reader.scalar(-std::numeric_limits<double>::infinity(), reader.type(x)),
                       reader.dimensions(x, 1));
  const auto turn = [&](Emitter& emit, const Results& inputs) {
    const Id before = inputs[2].id;
    const Id next = emit.gather(emit.draft().bring(reader.draft(), x), inputs[0].id);
    // Equal infinities have no difference.
    const Id gap = emit.select(emit.equal(before, next), emit.scalar(0, emit.type(next)),
                               emit.unary(UnaryFunction::kAbs, emit.minus(before, next)));
    const Id rest =
        emit.unary(UnaryFunction::kLog1p,
                   emit.unary(UnaryFunction::kExp, emit.unary(UnaryFunction::kNegate, gap)));
    const Id total = emit.plus(emit.binary(BinaryFunction::kMaximum, before, next), rest);
    return Results{inputs[1], {total}, {total}};
  };
  const Results results =
      write_loop(reader, reader.dimension(x, 0), reader.scalar(1, Type::kPred), {{nothing}}, turn);
  reader.give(
      reader.move_axis(reader.reshape_to(results[1].id, reader.shape_of(x)), 0, axis, rank));
}

}  // namespace

OperatorRows recurrence_operators() {
  return {
      {"CausalConvWithState", "activation dilation", "", import_causal_convolution},
      {"LinearAttention", "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
       "One step at a time", import_linear_attention},
      {"LogCumSumExp", "axis", "", import_log_cumulative_sum},
  };
}

}  // namespace npu::onnx
