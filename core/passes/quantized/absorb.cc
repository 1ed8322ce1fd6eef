#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "ir/ops/convert.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexing.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/ops/reduce.h"
#include "ir/ops/shapes.h"
#include "passes/quantized/rules.h"

namespace npu::passes::quantized {
namespace {

constexpr int kTableSize = 256;

// A value whose every element follows from the element at the same place in one 8-bit tensor.
struct Tabulated {
  ValueId source;
  // The bits of that element are the index.
  ir::Value results;
};

class Absorber {
 public:
  Absorber(ir::Graph graph, Evaluator evaluate) : editor_(std::move(graph)), evaluate_(evaluate) {}

  ir::Graph run() {
    return editor_.rewrite([&](const ir::Node& node) {
      if (node.op != &ir::kQuantizeLinear) {
        tabulate(node);
        return false;
      }
      const ir::Operands operands = editor_.operands(node);
      const std::optional<ir::Quantization> scales = constant_quantization(operands);
      if (!scales || scales->is_per_axis()) return false;
      const std::optional<ValueId> result =
          absorb(node.inputs[0],
                 {operands.out[0].type,
                  {scales->scale(), scales->zero_point()},
                  operands.attributes<ir::QuantizeLinear>().range},
                 0);
      return result && editor_.forward_outputs(node, {*result});
    });
  }

 private:
  // The value on the grid, if there is a better way to that than to work it out in floats.
  std::optional<ValueId> absorb(ValueId real, const Grid& grid, int depth) {
    const ir::Node* node = editor_.writer(real);
    if (node == nullptr || depth > kLongestSearch || !ir::is_8_bit_integer(grid.type)) {
      return std::nullopt;
    }
    const bool is_needed_anyway = editor_.readers(real) != 1;
    if (const auto sum = is_needed_anyway ? std::nullopt : absorb_binary(*node, grid)) return sum;
    if (const auto table = tables_.find(real); table != tables_.end()) {
      return look_up(table->second, grid);
    }
    if (is_needed_anyway) return std::nullopt;
    if (const auto* unary = std::any_cast<ir::Unary>(&node->attributes)) {
      if (unary->function != ir::UnaryFunction::kClamp) return std::nullopt;
      const int32_t top = grid.nearest(unary->bounds.max);
      const Grid narrowed{
          grid.type, grid.scaling, {std::min(grid.nearest(unary->bounds.min), top), top}};
      const std::optional<ValueId> absorbed = absorb(node->inputs[0], narrowed, depth + 1);
      return absorbed ? *absorbed : add_quantize(editor_, node->inputs[0], narrowed);
    }
    if (const auto* reduce = std::any_cast<ir::Reduce>(&node->attributes)) {
      return reduce->function == ir::ReduceFunction::kMean ? absorb_mean(*node, grid)
                                                           : std::nullopt;
    }
    if (ir::is_product(*node)) return add_integer_product(editor_, *node, grid);
    return absorb_movement(*node, grid, depth);
  }

  // Quantizing keeps order, so it also passes through a pool of maxima.
  std::optional<ValueId> absorb_movement(const ir::Node& node, const Grid& grid, int depth) {
    const ir::InputRange moved = ir::traits_of(node).moved_inputs;
    if (node.outputs.size() != 1) return std::nullopt;
    ValueIds inputs = node.inputs;
    bool has_gained = false;
    for (size_t index = moved.first; index < moved.last; ++index) {
      const std::optional<ValueId> absorbed = absorb(inputs[index], grid, depth + 1);
      has_gained |= absorbed.has_value();
      inputs[index] = absorbed ? *absorbed : add_quantize(editor_, inputs[index], grid);
    }
    if (!has_gained) return std::nullopt;
    if (node.op == &ir::kPad) {
      const ValueId fill = node.input(2) == ir::kAbsent ? add_scalar(editor_, 0.0F) : node.input(2);
      inputs = {inputs[0], inputs[1], add_quantize(editor_, fill, grid)};
    }
    return editor_.emit_like(node, inputs)[0];
  }

  std::optional<Stored> stored_bytes(ValueId real) const {
    std::optional<Stored> stored = stored_form(editor_, real);
    return stored && stored->is_per_tensor() && ir::is_8_bit_integer(stored->type) ? stored
                                                                                   : std::nullopt;
  }

  std::optional<ValueId> absorb_binary(const ir::Node& node, const Grid& grid) {
    const auto* binary = std::any_cast<ir::Binary>(&node.attributes);
    if (binary == nullptr || binary->activation != ir::kNoActivation) return std::nullopt;
    const bool multiplies = binary->function == ir::BinaryFunction::kMultiply;
    if (!multiplies && binary->function != ir::BinaryFunction::kAdd) return std::nullopt;
    const std::optional<Stored> a = stored_bytes(node.inputs[0]);
    const std::optional<Stored> b = stored_bytes(node.inputs[1]);
    if (!a || !b || a->type != grid.type || b->type != grid.type) return std::nullopt;
    ir::Node fused = node;
    fused.op = &ir::kQuantizedBinary;
    fused.attributes =
        ir::QuantizedBinary{multiplies, a->scaling(), b->scaling(), grid.scaling, grid.range};
    return editor_.emit_like(fused, {a->id, b->id})[0];
  }

  // Floats add whole numbers exactly, in any order, up to 2^24: that is 65,793 elements at worst.
  std::optional<ValueId> absorb_mean(const ir::Node& node, const Grid& grid) {
    const std::optional<Stored> stored = stored_bytes(node.inputs[0]);
    const ir::Operands operands = editor_.operands(node);
    if (!stored || !operands.in[0].shape.has_rank() || !operands.in[1].data) return std::nullopt;
    std::vector<int64_t> axes;
    for (int axis = 0; axis < operands.in[0].shape.rank(); ++axis) {
      if ((ir::reduced_axes(operands) >> axis & 1) != 0) axes.push_back(axis);
    }
    const ValueId centred = add_dequantize(
        editor_,
        {stored->id, stored->type, ir::Quantization::per_tensor(1, stored->scaling().zero_point)});
    ir::Node sum = node;
    std::any_cast<ir::Reduce&>(sum.attributes).function = ir::ReduceFunction::kSum;
    const ValueId sums = editor_.emit_like(sum, {centred, node.inputs[1]})[0];

    const auto list = [&](const std::vector<int64_t>& numbers) {
      return editor_.integers(numbers);
    };
    const auto combine = [&](ir::BinaryFunction function, ValueId a, ValueId b) {
      return editor_.emit(ir::kBinary, {a, b}, ir::Binary{function});
    };
    const ValueId sizes = editor_.emit(
        ir::kGather, {editor_.emit(ir::kShapeOf, {stored->id}), list(axes)}, ir::Gather{});
    const ValueId count =
        editor_.emit(ir::kReduce, {editor_.emit(ir::kCast, {sizes}, {}, ir::Type::kF32), list({0})},
                     ir::Reduce{ir::ReduceFunction::kProduct});
    const ValueId factor = combine(
        ir::BinaryFunction::kDivide, add_scalar(editor_, stored->scaling().scale),
        combine(ir::BinaryFunction::kMultiply, add_scalar(editor_, grid.scaling.scale), count));
    return add_quantize(editor_, combine(ir::BinaryFunction::kMultiply, sums, factor),
                        {grid.type, {1, grid.scaling.zero_point}, grid.range});
  }

  ValueId look_up(const Tabulated& table, const Grid& grid) {
    ir::LookUp look_up{grid.type};
    bool changes_nothing = editor_.value(table.source).type == grid.type;
    for (int bits = 0; bits < kTableSize; ++bits) {
      look_up.table[bits] =
          static_cast<uint8_t>(grid.nearest(table.results.data->data<float>()[bits]));
      changes_nothing &= look_up.table[bits] == bits;
    }
    return changes_nothing ? table.source : editor_.emit(ir::kLookUp, {table.source}, look_up);
  }

  // Works an elementwise node out for all 256 bytes, if its inputs are tables or constants.
  void tabulate(const ir::Node& node) {
    const bool dequantizes = node.op == &ir::kDequantizeLinear;
    // Integer arithmetic could refuse a byte that no run would give it.
    if (!ir::traits_of(node).elementwise ||
        !ir::is_one_of(editor_.value(node.outputs[0]).type, {ir::Type::kF32, ir::Type::kPred})) {
      return;
    }
    ir::Operands operands = editor_.operands(node);
    ValueId source = ir::kAbsent;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      ir::Value& input = operands.in[index];
      const auto table = tables_.find(node.inputs[index]);
      if (dequantizes && index == 0) {
        if (!ir::is_8_bit_integer(input.type)) return;
        std::array<uint8_t, kTableSize> bytes;
        std::iota(bytes.begin(), bytes.end(), 0);
        source = node.inputs[0];
        input = ir::make_constant(input.type, {kTableSize}, bytes.data());
      } else if (table == tables_.end()) {
        // Without ranks, the comparison below would miss that a constant adds axes.
        const bool may_add_axes = input.shape.rank() > 0 && !operands.out[0].shape.has_rank();
        if (!input.data || input.elements() != 1 || may_add_axes) return;
        input.shape = {};
      } else {
        if (source != ir::kAbsent && source != table->second.source) return;
        source = table->second.source;
        input = table->second.results;
      }
    }
    ir::Value& output = operands.out[0];
    if (source == ir::kAbsent || output.shape != editor_.value(source).shape) return;
    output.shape = {kTableSize};
    output.data = evaluate_(operands)[0];
    tables_[node.outputs[0]] = {source, output};
  }

  Editor editor_;
  Evaluator evaluate_;
  std::unordered_map<ValueId, Tabulated> tables_;
};

}  // namespace

void absorb_quantizing(ir::Graph& graph, Evaluator evaluate) {
  graph = Absorber(std::move(graph), evaluate).run();
  prune(graph);
}

}  // namespace npu::passes::quantized
