#include "formats/onnx/operators.h"

#include <map>

namespace npu::onnx {
namespace {

const std::map<std::string_view, OperatorRow>& rows_by_name() {
  // Never freed, since a load may still be running when the host exits.
  static const auto& rows = *[] {
    auto* all = new std::map<std::string_view, OperatorRow>;
#define NPU_OPERATOR_FAMILY(family) \
  for (const OperatorRow& row : family()) all->emplace(row.name, row);
#include "formats/onnx/ops/registry.inc"
#undef NPU_OPERATOR_FAMILY
    return all;
  }();
  return rows;
}

}  // namespace

const OperatorRow* find_operator(std::string_view name) {
  const auto found = rows_by_name().find(name);
  return found == rows_by_name().end() ? nullptr : &found->second;
}

std::string operator_table() {
  std::string table = "| Operator | Limits |\n|---|---|\n";
  std::vector<std::string> whole;
  for (const auto& [name, row] : rows_by_name()) {
    if (*row.support == '\0') {
      whole.push_back(cat("`", name, "`"));
    } else {
      table += cat("| `", name, "` | ", row.support, " |\n");
    }
  }
  return cat(table, "| ", join(whole), " | |\n");
}

}  // namespace npu::onnx
