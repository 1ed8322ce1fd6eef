#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "formats/tflite/delegate_view.h"
#include "formats/tflite/file.h"
#include "formats/tflite/variables.h"
#include "ir/editor.h"

namespace npu::tflite {

// Turns one subgraph into an ir::Graph, whose first values are the subgraph's tensors, in order.
//
// The IR writes each value once, so every assignment gives a variable a new value. What a variable
// holds on entry is a further input, and what it holds at the end a further output: the state of
// the main graph, and more operands of a loop or a branch.
class SubgraphReader {
 public:
  // What a called subgraph has for an input. With neither part, it is an input of the graph.
  struct Argument {
    Variable* variable = nullptr;
    ir::Value constant;
  };

  struct Binding {
    // kAbsent as long as nothing needs it.
    ir::ValueId entry = ir::kAbsent;
    ir::ValueId current = ir::kAbsent;
  };
  using Bindings = std::map<Variable*, Binding, Variable::Order>;

  SubgraphReader(File& file, Variables& variables, int64_t index,
                 const SubgraphReader* caller = nullptr);

  // If `shown` is not null, this also lists the operators there, as the file has them.
  ir::Graph read_as_main(DelegateView* shown) &&;
  // Reads another subgraph. The caller marks its outputs, and the inputs for its variables, and
  // then takes its graph from finish().
  SubgraphReader call(int64_t index, std::span<const Argument> arguments) const;
  ir::Graph finish();
  // The values of the subgraph's output tensors.
  std::vector<ir::ValueId> results();

  // Returns null unless the value is one of the file's tensors.
  const schema::Tensor* tensor(ir::ValueId id) const;
  File& file() const { return file_; }
  Variables& variables() const { return variables_; }
  ir::Editor& editor() { return editor_; }
  bool is_main() const { return caller_ == nullptr; }

  // These return the value to read, and the value to write, for a tensor index that the file gave.
  ir::ValueId value_of(int64_t tensor);
  ir::ValueId place_for(int64_t tensor);
  // Null unless the tensor is marked as a variable.
  Variable* variable_in(int64_t tensor) const;

  // The variable that a resource tensor stands for, or null.
  Variable* handle(ir::ValueId id) const;
  void set_handle(ir::ValueId id, Variable* variable) { handles_[id] = variable; }
  bool is_resource(ir::ValueId id) const;

  // The variables that have been used so far.
  const Bindings& bindings() const { return bindings_; }
  ir::ValueId entry_value(Variable* variable);
  ir::ValueId current_value(Variable* variable);
  void assign(Variable* variable, ir::ValueId id) { bindings_[variable].current = id; }
  // Assigns a new value, which a node is yet to write.
  ir::ValueId next_value(Variable* variable);

 private:
  ir::ValueId checked(int64_t tensor) const;
  ir::ValueId add_version(const Variable& variable);
  void add_input(int64_t tensor);
  void pass(const Argument& argument, ir::ValueId input);
  void read_tensors();
  void read_operators(DelegateView* shown = nullptr);
  std::vector<view::Operator::Version> emit_custom(OperatorReader& reader, int64_t index,
                                                   std::string reason);
  void read_operator(const schema::Operator& source, int64_t index, DelegateView* shown);
  void require_readable(ir::ValueId id) const;

  File& file_;
  Variables& variables_;
  const schema::Subgraph& subgraph_;
  int64_t index_;
  const SubgraphReader* caller_;
  ir::Editor editor_;
  // The key is a tensor, and the value the last operator that writes it.
  std::map<int64_t, int64_t> last_writers_;
  // Why a tensor could not be read. That matters only if something uses it.
  std::map<ir::ValueId, std::string> unreadable_;
  std::map<ir::ValueId, Variable*> variable_tensors_;
  std::map<ir::ValueId, Variable*> handles_;
  Bindings bindings_;
};

}  // namespace npu::tflite
