#pragma once

#include <any>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/editor.h"

namespace npu::nir {

// Adds the nodes of a graph of series and states. No rules run until the graph is checked.
class Emitter {
 public:
  // What follows is done for this NIR node.
  void begin_node(ir::Source source, std::string name);

  ir::ValueId input(const ir::Shape& sample);
  ir::ValueId constant(ir::Value value) { return editor_.add(std::move(value)); }
  ir::ValueId floats(const ir::Shape& shape, std::span<const float> values);

  // A new state, as a run finds it. `carry` says what the run leaves in it.
  ir::ValueId state(int64_t width);
  void carry(ir::ValueId state, ir::ValueId next);

  std::vector<ir::ValueId> add_many(const ir::Op& op, std::vector<ir::ValueId> inputs,
                                    size_t outputs, std::any attributes = {});
  // `type` is needed only by a cast.
  ir::ValueId add(const ir::Op& op, std::vector<ir::ValueId> inputs, std::any attributes = {},
                  ir::Type type = ir::Type::kNone);
  ir::ValueId reshape(ir::ValueId value, std::initializer_list<int64_t> shape);
  // The value as a series with the steps and the batch of `like`.
  ir::ValueId as_series(ir::ValueId value, ir::ValueId like, const ir::Shape& sample);

  // Runs `body` over these series, with states of ours for its own. Gives its results.
  std::vector<ir::ValueId> scan(ir::Graph body, std::vector<ir::ValueId> inputs, bool step_by_step);

  ir::Graph finish(std::vector<ir::ValueId> outputs) &&;

 private:
  std::vector<ir::ValueId> append(ir::Node node, size_t outputs, ir::Type type = ir::Type::kNone);

  ir::Editor editor_;
  std::vector<ir::Value> first_states_;
  std::vector<ir::ValueId> state_inputs_;
  std::vector<ir::ValueId> state_outputs_;
  ir::Source source_;
  std::string name_;
};

}  // namespace npu::nir
