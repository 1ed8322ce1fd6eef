#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/options.h"
#include "formats/builder/operators.h"
#include "ir/model.h"

namespace npu::builder {

// The importer whose source is a caller. Its mistakes are invalid arguments, and a call that fails
// changes nothing.
class Builder {
 public:
  ir::ValueId add_input(ir::Value value);
  ir::ValueId add_constant(ir::Value value, const void* data, int64_t size);
  // Its type and shape may be left for the operator that writes it.
  ir::ValueId add_tensor(ir::Value value);
  void add_operator(std::string_view name, std::span<const uint32_t> inputs,
                    std::span<const uint32_t> outputs, Options attributes);

  const ir::Value& value(uint32_t id) const;
  // The graph shares the builder's constants.
  ir::Graph graph(std::span<const uint32_t> outputs) const;
  // The same as a model, whose constants count against the current memory limit.
  ir::Model finish(std::span<const uint32_t> outputs) const;

 private:
  ir::ValueId readable(uint32_t id) const;
  void lower(const Operator& op, std::span<const uint32_t> inputs,
             std::span<const uint32_t> outputs, Options& attributes);

  ir::Editor editor_;
  std::unordered_set<std::string> input_names_;
};

}  // namespace npu::builder
