#include "vision/probe.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/check.h"
#include "ir/ops/convert.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexing.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/pool.h"
#include "ir/ops/quantized.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/shapes.h"
#include "ir/ops/slice.h"
#include "ir/real.h"

namespace npu::vision {
namespace {

constexpr int kDeepestTrace = 100;

// The index on each axis.
ir::Shape indices_of(int64_t place, ir::Shape shape) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    const int64_t size = std::exchange(shape[axis], place % shape[axis]);
    place /= size;
  }
  return shape;
}

// The axes line up at their ends, and the shape repeats along each, as in a broadcast or a tile.
int64_t place_in(const ir::Shape& shape, const ir::Shape& indices) {
  int64_t place = 0;
  for (int axis = -shape.rank(); axis < 0; ++axis) {
    const int64_t index = -axis <= indices.rank() ? indices[axis] : 0;
    place = place * shape[axis] + index % std::max<int64_t>(shape[axis], 1);
  }
  return place;
}

// The graph has not been checked yet, and rules take these two things on trust.
void check_values(const ir::Graph& graph, const std::vector<ir::Value>& values) {
  std::vector<bool> is_written(values.size());
  const auto write = [&](ir::ValueId id) {
    require(id != ir::kAbsent && !is_written[id], "a tensor gets its contents from two places");
    is_written[id] = true;
  };
  for (ir::ValueId id = 0; id < std::ssize(values); ++id) {
    if (!values[id].data) continue;
    ir::check_value(values[id]);
    write(id);
  }
  for (const ir::ValueId id : graph.inputs) {
    ir::check_value(values[id]);
    write(id);
  }
  for (const ir::Node& node : graph.nodes) {
    for (const ir::ValueId id : node.inputs) {
      require(id == ir::kAbsent || is_written[id] || node.op == &ir::kOpaque,
              "a tensor is read before it is written");
    }
    std::ranges::for_each(node.outputs, write);
  }
}

Element read_constant(const ir::Value& value, int64_t place) {
  if (!ir::has_real_values(value.type) || ir::bit_width(value.type) < 8 ||
      value.quantization.is_per_axis()) {
    return {};
  }
  Element element{Ending::kConstant};
  ir::to_real({value.type, {1}}, value.quantization,
              value.data->data() + place * ir::byte_width(value.type), 0, 1, &element.value);
  return element;
}

Ending probabilities_in(Element x) { return is_probability(x.ending) ? x.ending : x.summed; }

Element apply_unary(const ir::Unary& unary, Element x) {
  const auto giving = [&](Ending ending, float value) {
    return Element{x.ending == Ending::kConstant ? x.ending : ending, value};
  };
  switch (unary.function) {
    case ir::UnaryFunction::kLogistic:
      return giving(Ending::kSigmoid, 1 / (1 + std::exp(-x.value)));
    case ir::UnaryFunction::kExp:
      return giving(Ending::kExponential, std::exp(x.value));
    case ir::UnaryFunction::kClamp:
      return giving(x.ending == Ending::kLinear ? Ending::kOther : x.ending,
                    unary.bounds.apply(x.value));
    case ir::UnaryFunction::kSquare:
      return giving(Ending::kOther, x.value * x.value);
    case ir::UnaryFunction::kNegate:
      return giving(Ending::kOther, -x.value);
    case ir::UnaryFunction::kSin:
      return giving(Ending::kOther, std::sin(x.value));
    case ir::UnaryFunction::kCos:
      return giving(Ending::kOther, std::cos(x.value));
    default:
      return {Ending::kOther, NAN};
  }
}

Element apply_binary(const ir::Binary& binary, Element a, Element b) {
  using enum ir::BinaryFunction;
  const auto function = binary.function;
  const float value = function == kAdd        ? a.value + b.value
                      : function == kSubtract ? a.value - b.value
                      : function == kMultiply ? a.value * b.value
                      : function == kDivide   ? a.value / b.value
                      : function == kPower    ? std::pow(a.value, b.value)
                                              : NAN;
  if (a.ending == Ending::kConstant) std::swap(a, b);
  if (a.ending == Ending::kConstant) return {a.ending, binary.activation.apply(value)};
  // Each probability is traced as a half, so a mean of them is a half too.
  const bool is_scaled =
      b.ending == Ending::kConstant && (function == kMultiply || function == kDivide);
  if (const Ending summed = probabilities_in(a);
      summed != Ending::kUnknown && binary.activation == ir::kNoActivation &&
      (is_scaled || (function == kAdd && probabilities_in(b) == summed))) {
    return {std::abs(value - 0.5F) < 1e-3F ? summed : Ending::kOther, value, summed};
  }
  const bool is_affine = b.ending == Ending::kConstant && function <= kDivide;
  const bool adds_layers = function == kAdd && a.ending == Ending::kLinear && b.ending == a.ending;
  // A probability that is shifted is one no longer.
  const bool keeps_ending = (is_affine || adds_layers) && binary.activation == ir::kNoActivation &&
                            (!is_probability(a.ending) || std::abs(value - a.value) < 1e-3F);
  return {keeps_ending ? a.ending : Ending::kOther, binary.activation.apply(value)};
}

}  // namespace

bool is_one_of(const ir::Node& node, std::initializer_list<const ir::Op*> ops) {
  return std::ranges::count(ops, node.op) > 0;
}

bool relabels(const ir::Node& node) {
  return is_one_of(node, {&ir::kIdentity, &ir::kReshape, &ir::kSqueeze, &ir::kExpandDimensions,
                          &ir::kCast, &ir::kQuantize, &ir::kDequantize, &ir::kFakeQuantize,
                          &ir::kQuantizeLinear, &ir::kDequantizeLinear});
}

bool is_learned(const ir::Node& node) {
  return is_one_of(node, {&ir::kConvolution, &ir::kDepthwiseConvolution,
                          &ir::kTransposedConvolution, &ir::kFullyConnected, &ir::kMatMul});
}

Probe::Probe(const ir::Graph& graph, std::vector<ir::Value> values,
             FunctionRef<ir::Shape(ir::ValueId)> declared, Evaluator evaluate)
    : graph_(graph),
      values_(std::move(values)),
      writers_(values_.size()),
      follows_from_shapes_(values_.size()),
      has_declared_shape_(values_.size()) {
  check_values(graph, values_);
  for (const ir::Node& node : graph.nodes) {
    try {
      if (node.op != &ir::kOpaque && node.subgraphs.empty()) {
        infer(node, evaluate);
        for (const ir::ValueId id : node.outputs) writers_[id] = &node;
      }
    } catch (const Error& error) {
      fits_ = fits_ && error.kind() != ErrorKind::kInvalidModel;
    }
    for (const ir::ValueId id : node.outputs) {
      ir::Value& value = values_[id];
      if (writers_[id] != nullptr && value.shape.is_fixed()) continue;
      const ir::Shape stated = declared(id);
      if (ir::compatible(value.shape, stated)) value.shape = ir::merge(value.shape, stated);
      has_declared_shape_[id] = true;
      ir::check_value(value);
    }
  }
}

// Shapes and anchors are computed, and weights are not.
void Probe::infer(const ir::Node& node, Evaluator evaluate) {
  const ir::Operands operands = ir::infer(node, values_);
  if (node.op->sized_by_running || is_learned(node)) return;
  bool follows = node.op->reads_only_shapes;
  for (const ir::ValueId id : node.inputs) {
    if (id == ir::kAbsent) continue;
    if (node.op->reads_only_shapes ? !values_[id].shape.is_fixed() : !values_[id].data) return;
    follows = follows || follows_from_shapes_[id];
  }
  for (const ir::Value& output : operands.out) {
    const int64_t most = follows ? 1 << 17 : ir::is_integer(output.type) ? 16 : 0;
    if (!output.shape.is_fixed() || output.elements() > std::min(most, foldable_elements_)) return;
    foldable_elements_ -= output.elements();
  }
  const std::vector<ir::Constant> results = evaluate(operands);
  for (size_t output = 0; output < results.size(); ++output) {
    values_[node.outputs[output]].data = results[output];
    follows_from_shapes_[node.outputs[output]] = follows;
  }
}

bool Probe::uses(const ir::Op& op) const {
  return std::ranges::any_of(graph_.nodes, [&](const ir::Node& node) { return node.op == &op; });
}

const ir::Node* Probe::writer(ir::ValueId id) const {
  return id == ir::kAbsent ? nullptr : writers_[id];
}

ir::ValueId Probe::origin(ir::ValueId id) const {
  for (int depth = 0; depth < kDeepestTrace && writer(id) != nullptr && relabels(*writer(id));
       ++depth) {
    id = writer(id)->inputs[0];
  }
  return id;
}

Element Probe::trace(ir::ValueId id, int64_t place, int depth) const {
  if (id == ir::kAbsent || depth > kDeepestTrace || --steps_left_ < 0) return {};
  const ir::Value& traced = values_[id];
  if (!traced.shape.is_fixed() || place < 0 || place >= traced.elements()) return {};
  if (traced.data) return read_constant(traced, place);
  if (writers_[id] == nullptr) return {};
  const ir::Node& node = *writers_[id];

  if (is_learned(node)) {
    const auto* linear = std::any_cast<ir::Linear>(&node.attributes);
    const bool is_clamped =
        linear != nullptr && !linear->integer && linear->activation != ir::kNoActivation;
    return {is_clamped ? Ending::kOther : Ending::kLinear};
  }
  if (node.op == &ir::kSoftmax) return {Ending::kSoftmax, 0.5F};
  if (node.op == &ir::kLogSoftmax) return {Ending::kLogSoftmax};
  if (const auto* arg = std::any_cast<ir::ArgReduce>(&node.attributes); arg && !arg->smallest)
    return {Ending::kArgMax};
  // The scale that a dynamically quantized layer is multiplied by.
  if (node.op == &ir::kChooseScale) return {Ending::kConstant, 1};
  const auto reduces_to = [&](ir::ReduceFunction function) {
    const auto* reduce = std::any_cast<ir::Reduce>(&node.attributes);
    return reduce != nullptr && reduce->function == function;
  };
  if (node.op == &ir::kPool || reduces_to(ir::ReduceFunction::kMean) ||
      reduces_to(ir::ReduceFunction::kMax)) {
    const Element pooled = trace(node.inputs[0], 0, depth + 1);
    return is_probability(pooled.ending) ? pooled : Element{Ending::kPooled};
  }
  if (reduces_to(ir::ReduceFunction::kSum)) {
    const Element term = trace(node.inputs[0], 0, depth + 1);
    const Ending summed = probabilities_in(term);
    if (summed == Ending::kUnknown) return {Ending::kOther};
    const int64_t terms = values_[node.inputs[0]].elements() / traced.elements();
    return {Ending::kOther, term.value * static_cast<float>(terms), summed};
  }
  if (is_one_of(node, {&ir::kL2Normalize, &ir::kLayerNormalize})) return {Ending::kOther};
  // All the cells of a map end alike.
  if (is_one_of(node, {&ir::kResize, &ir::kDepthToSpace, &ir::kBatchToSpace})) {
    return trace(node.inputs[0], 0, depth + 1);
  }
  if (is_one_of(node, {&ir::kUnary, &ir::kBinary, &ir::kQuantizeLinear, &ir::kDequantizeLinear})) {
    return trace_arithmetic(node, place, depth + 1);
  }
  return trace_move(node, id, place, depth + 1);
}

Element Probe::trace_arithmetic(const ir::Node& node, int64_t place, int depth) const {
  const ir::Shape indices = indices_of(place, values_[node.outputs[0]].shape);
  const auto operand = [&](size_t index) {
    const ir::ValueId id = node.input(index);
    if (id == ir::kAbsent || !values_[id].shape.is_fixed()) return Element{};
    return trace(id, place_in(values_[id].shape, indices), depth);
  };
  const Element first = operand(0);
  if (const auto* unary = std::any_cast<ir::Unary>(&node.attributes)) {
    const bool is_score = unary->function == ir::UnaryFunction::kLogistic;
    if (first.ending != Ending::kUnknown) return apply_unary(*unary, first);
    return is_score ? Element{Ending::kSigmoid, 0.5F} : first;
  }
  if (const auto* binary = std::any_cast<ir::Binary>(&node.attributes)) {
    const Element second = operand(1);
    if (first.ending == Ending::kUnknown || second.ending == Ending::kUnknown) return {};
    return apply_binary(*binary, first, second);
  }
  // Whatever is not a constant is followed as a real value.
  if (first.ending != Ending::kConstant) return first;
  const float scale = operand(1).value;
  const float zero_point = operand(2).value;
  return {first.ending, node.op == &ir::kQuantizeLinear ? first.value / scale + zero_point
                                                        : (first.value - zero_point) * scale};
}

Element Probe::trace_move(const ir::Node& node, ir::ValueId id, int64_t place, int depth) const {
  ir::ValueId from = node.input(0);
  if (relabels(node)) return trace(from, place, depth);
  if (has_declared_shape_[id] || from == ir::kAbsent || !values_[from].shape.is_fixed()) return {};
  const ir::Shape& shape = values_[id].shape;
  const ir::Shape& whole = values_[from].shape;
  ir::Shape indices = indices_of(place, shape);
  const auto integers = [&](size_t input) {
    const bool is_short = values_[node.inputs[input]].elements() <= 4096;
    return (is_short ? values_[node.inputs[input]].integers() : std::nullopt)
        .value_or(std::vector<int64_t>());
  };

  if (node.op == &ir::kTranspose) {
    const std::vector<int64_t> permutation = integers(1);
    if (std::ssize(permutation) != shape.rank()) return {};
    const ir::Shape moved = indices;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      indices[shape.checked_axis(permutation[axis])] = moved[axis];
    }
  } else if (const auto* joined = std::any_cast<ir::Concatenate>(&node.attributes)) {
    const int axis = shape.checked_axis(joined->axis);
    for (const ir::ValueId part : node.inputs) {
      from = part;
      if (--steps_left_ < 0 || !values_[part].shape.is_fixed()) return {};
      if (indices[axis] < values_[part].shape[axis]) break;
      indices[axis] -= values_[part].shape[axis];
    }
  } else if (node.op == &ir::kSplit) {
    const std::vector<int64_t> axes = integers(1);
    if (axes.empty()) return {};
    const int axis = shape.checked_axis(axes[0]);
    for (size_t part = 0; node.outputs[part] != id && --steps_left_ > 0; ++part) {
      indices[axis] += values_[node.outputs[part]].shape[axis];
    }
  } else if (node.op == &ir::kSlice) {
    const std::vector<ir::Cells> cells = ir::selection(ir::gather_operands(node, values_)).cells;
    indices = whole;
    for (int axis = whole.rank() - 1; axis >= 0; --axis) {
      if (cells[axis].count < 1) return {};
      indices[axis] = cells[axis].first + place % cells[axis].count * cells[axis].step;
      place /= cells[axis].count;
    }
  } else if (const auto* gather = std::any_cast<ir::Gather>(&node.attributes)) {
    const std::vector<int64_t> chosen = integers(1);
    if (chosen.empty() || gather->batch_axes != 0 || whole.elements() == 0) return {};
    const int axis = whole.checked_axis(gather->axis);
    const int64_t inner = whole.elements(axis + 1, whole.rank());
    const int64_t index = (chosen[place / inner % std::ssize(chosen)] % whole[axis] + whole[axis]);
    const int64_t outer = place / inner / std::ssize(chosen);
    return trace(from, (outer * whole[axis] + index % whole[axis]) * inner + place % inner, depth);
  } else if (!is_one_of(node, {&ir::kBroadcast, &ir::kTile})) {
    return {};
  }
  return trace(from, place_in(values_[from].shape, indices), depth);
}

}  // namespace npu::vision
