#pragma once

#include <any>
#include <span>
#include <string_view>
#include <vector>

#include "formats/lowering/emitter.h"
#include "formats/tflite/subgraph_reader.h"
#include "ir/op.h"
#include "ir/ops/activation.h"
#include "ir/ops/window.h"

namespace npu::tflite {

using lowering::Emitter;
using lowering::Id;
using lowering::Ids;
using lowering::Integers;

// A lowering's input. A missing one is an invalid model, unless it is optional.
inline Id operand_at(const Ids& inputs, size_t index, bool is_optional = false) {
  const Id id = index < inputs.size() ? inputs[index] : ir::kAbsent;
  require(is_optional || id != ir::kAbsent, "input ", index, " is missing");
  return id;
}

// One operator of the file, and the means to lower it onto IR nodes. No rule has run yet: types and
// constants can be trusted, but other shapes are only what the file declares. An `unsupported`
// error leaves an opaque node.
class OperatorReader {
 public:
  OperatorReader(SubgraphReader& subgraph, const schema::Operator& op, ir::Source source);

  const schema::Operator& source() const { return op_; }
  SubgraphReader& subgraph() const { return subgraph_; }

  const std::vector<ir::ValueId>& inputs() const { return inputs_; }
  const std::vector<ir::ValueId>& outputs() const { return outputs_; }
  // A missing one is an invalid model.
  ir::ValueId input(size_t index) const;
  ir::ValueId output(size_t index = 0) const;
  // kAbsent if it is missing.
  ir::ValueId optional_input(size_t index) const;
  const ir::Value& value(ir::ValueId id) const { return subgraph_.editor().value(id); }

  // The schema's defaults, if the operator has no options of this kind.
  template <class Options>
  const Options& options() const {
    const Options* found = op_.options_as<Options>();
    return found != nullptr ? *found : *static_cast<const Options*>(empty_table());
  }
  template <class Options>
  const Options& more_options() const {
    const Options* found = op_.more_options_as<Options>();
    require(found != nullptr, "it lacks its options");
    return *found;
  }
  std::span<const std::byte> custom_options() const;

  ir::ValueId add(ir::Value value) { return subgraph_.editor().add(std::move(value)); }
  ir::ValueId integers(std::span<const int64_t> numbers) { return add(ir::make_integers(numbers)); }
  // The constant is a vector of one element.
  ir::ValueId integer(int64_t number) { return integers({&number, 1}); }

  ir::Node& emit(const ir::Op& op, std::vector<ir::ValueId> inputs,
                 std::vector<ir::ValueId> outputs, std::any attributes = {});
  // This form takes the source operator's own inputs and outputs.
  ir::Node& emit(const ir::Op& op, std::any attributes = {});
  // Emits a node with one new output, whose type and shape the operator's rules work out.
  ir::ValueId compute(const ir::Op& op, std::vector<ir::ValueId> inputs, std::any attributes = {});
  // Emits the nodes of a graph that takes these inputs and writes these outputs.
  void splice(ir::Graph graph, const std::vector<ir::ValueId>& inputs,
              const std::vector<ir::ValueId>& outputs);
  // For an operator that takes many nodes. The lowering is given its inputs, with open sizes unless
  // they are constants, and returns a value for each of `outputs`, which by default are its own.
  using Lowering = FunctionRef<Ids(Emitter&, const Ids&)>;
  void lower(Lowering write, const std::vector<ir::ValueId>& outputs = {});
  bool has_spliced() const { return has_spliced_; }
  // The nodes emitted so far. They join the graph only if the whole operator can be read.
  std::vector<ir::Node>& nodes() { return nodes_; }

 private:
  static const void* empty_table();

  SubgraphReader& subgraph_;
  const schema::Operator& op_;
  ir::Source source_;
  std::vector<ir::ValueId> inputs_;
  std::vector<ir::ValueId> outputs_;
  std::vector<ir::Node> nodes_;
  bool has_spliced_ = false;
};

ir::Activation to_activation(schema::Fused activation);
ir::Slide to_slide(schema::Padding padding, int64_t stride, int64_t dilation = 1);

// Each file in ops/ has a function that returns its rows; registry.inc lists those functions.
struct OperatorRow {
  // A builtin's name in the schema, or a custom operator's own.
  const char* name;
  // The types that it runs in, and any limits, for docs/tflite.md.
  const char* support;
  void (*import)(OperatorReader&);
  bool is_custom = false;
  // Its operands may be handles of resource variables.
  bool takes_handles = false;
  // Its second input may be quantized in blocks; see blockwise.h.
  bool takes_blocks = false;
};
using OperatorRows = std::vector<OperatorRow>;

#define NPU_OPERATOR_FAMILY(rows) OperatorRows rows();
#include "formats/tflite/ops/registry.inc"
#undef NPU_OPERATOR_FAMILY

// Sorted by name.
const OperatorRows& all_operators();
const OperatorRow* find_operator(std::string_view name, bool is_custom);

// For an operator that maps onto the IR's as it is.
template <const ir::Op& kOp>
void import_as(OperatorReader& reader) {
  reader.emit(kOp);
}

}  // namespace npu::tflite
