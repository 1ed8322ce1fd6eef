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
  ir::Model finish(std::span<const uint32_t> outputs) const;

 private:
  ir::ValueId declare(ir::Value value, bool has_contents);
  ir::ValueId readable(uint32_t id) const;
  void lower(const Operator& op, std::span<const uint32_t> inputs,
             std::span<const uint32_t> outputs, Options& attributes);

  ir::Graph graph_;
  std::vector<bool> has_contents_;
  std::unordered_set<std::string> input_names_;
};

}  // namespace npu::builder
