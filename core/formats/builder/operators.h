#pragma once

#include <any>
#include <span>
#include <vector>

#include "base/options.h"
#include "ir/editor.h"

namespace npu::builder {

// One call that adds an operator: what the caller gave, and the node that it becomes.
class Call {
 public:
  Call(ir::Editor& editor, ir::Node& node, Options& attributes)
      : attributes(attributes), editor_(editor), node_(node) {}

  const ir::Value& input(size_t index) const { return editor_.value(node_.inputs[index]); }
  void becomes(const ir::Op& op, std::any ir_attributes = {});
  // The IR takes axes and sizes as inputs, after the caller's.
  void append_input(ir::Value constant);

  Options& attributes;

 private:
  ir::Editor& editor_;
  ir::Node& node_;
};

// These names and their attributes are public; the IR behind them is not.
struct Operator {
  const char* name;
  size_t min_inputs;
  size_t max_inputs;
  void (*lower)(Call&);
};

std::span<const Operator> operators();

}  // namespace npu::builder
