#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "formats/onnx/operand.h"
#include "formats/onnx/proto.h"

namespace npu::onnx {

class Scope;

// One node of the file, and the means to lower it. An `unsupported` error leaves an opaque node.
class NodeReader : public Emitter {
 public:
  NodeReader(Scope& scope, const proto::Node& node, ir::Source source, std::vector<Operand> inputs);

  Scope& scope() const { return scope_; }
  // The version of the node's domain that the model imports.
  int64_t opset() const;

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return optional_input(index) != ir::kAbsent; }
  // A missing one is an invalid model.
  Id input(size_t index) const;
  // kAbsent if it is missing.
  Id optional_input(size_t index) const;
  Ids inputs() const;
  Type source_type(size_t input) const;
  // For an operator that takes more than tensors.
  const Operand& operand(size_t input) const;

  size_t output_count() const { return outputs_.size(); }
  bool wants_output(size_t index) const;
  // One that the node leaves out is dropped. An f32 is taken to be f16 or bf16 in the file if the
  // first f32 input is, unless `source_type` says what it is.
  void give(Id id, size_t output = 0, Type source_type = Type::kNone);
  void give(Operand operand, size_t output = 0);
  const std::vector<Operand>& outputs() const { return outputs_; }

  // Attributes. Without a fallback, a missing one is an invalid model.
  bool has(std::string_view name) const;
  bool has_integer(std::string_view name) const;
  int64_t get_integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool get_flag(std::string_view name, bool fallback = false) const;
  float get_real(std::string_view name, std::optional<float> fallback = {}) const;
  std::string_view get_text(std::string_view name,
                            std::optional<std::string_view> fallback = {}) const;
  // The list is empty if the attribute is missing.
  Integers get_integers(std::string_view name) const;
  std::vector<float> get_reals(std::string_view name) const;
  std::vector<std::string_view> get_texts(std::string_view name) const;
  // Dense or sparse.
  Operand get_tensor(std::string_view name);
  const proto::Graph& get_graph(std::string_view name) const;

  // Later opsets moved some attributes to inputs. This returns whichever the node has, as an s64
  // vector if it is the attribute, or kAbsent.
  Id integers_or_input(std::string_view name, size_t input);

  // The first output of another operator, given this node's attributes and these inputs.
  Id lower_as(std::string_view name, const Ids& inputs);

 private:
  const proto::Attribute* find(std::string_view name) const;

  Scope& scope_;
  const proto::Node& node_;
  std::vector<Operand> inputs_;
  std::vector<Operand> outputs_;
};

}  // namespace npu::onnx
