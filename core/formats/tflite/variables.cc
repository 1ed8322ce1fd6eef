#include "formats/tflite/variables.h"

#include "ir/graph.h"

namespace npu::tflite {

void Variable::define(const ir::Value& contents, const ir::Shape& example) {
  if (first.is_present()) {
    require_support(contents.type == first.type, "variable ", quote(first.name), " holds both ",
                    first.type, " and ", contents.type);
    return;
  }
  first.type = contents.type;
  first.quantization = contents.quantization;
  first.shape = shape = example;
}

ir::Value Variable::first_contents(File& file) const {
  ir::check_value(first);
  if (first.data) return first;
  file.spend(first.byte_size());
  return ir::zeros_like(first);
}

Variable* Variables::resource(const std::string& container, const std::string& name) {
  return find(cat("resource ", quote(container), quote(name)), name);
}

Variable* Variables::tensor(int64_t subgraph, int64_t index, const ir::Value& value,
                            const ir::Shape& example) {
  Variable* variable = find(cat("tensor ", subgraph, " ", index), value.name);
  variable->define(value, example);
  return variable;
}

Variable* Variables::flag(const std::string& purpose, int64_t subgraph) {
  Variable* variable = find(cat(purpose, " ", subgraph), purpose);
  variable->define(ir::make_value(ir::Type::kPred, {}), {});
  return variable;
}

Variable* Variables::find(const std::string& key, const std::string& name) {
  const auto [place, is_new] = variables_.try_emplace(key);
  if (is_new) {
    place->second.number = variables_.size();
    place->second.first.name = name;
  }
  return &place->second;
}

}  // namespace npu::tflite
