#include "formats/onnx/operators.h"

#include <algorithm>
#include <map>
#include <utility>

namespace npu::onnx {
namespace {

// The rows are ordered by name and last opset.
using Rows = std::map<std::pair<std::string_view, int64_t>, OperatorRow>;

const Rows& all_rows() {
  // Never freed, since a load may still be running when the host exits.
  static const auto& rows = *[] {
    auto* all = new Rows;
#define NPU_OPERATOR_FAMILY(family) \
  for (const OperatorRow& row : family()) all->insert({{row.name, row.last_opset}, row});
#include "formats/onnx/ops/registry.inc"
#undef NPU_OPERATOR_FAMILY
    return all;
  }();
  return rows;
}

}  // namespace

const OperatorRow* find_operator(std::string_view name, int64_t opset) {
  const auto found = all_rows().lower_bound({name, std::min(opset, kNewestOpset)});
  return found == all_rows().end() || found->first.first != name ? nullptr : &found->second;
}

std::string operator_table() {
  std::string table = "| Operator | Limits |\n|---|---|\n";
  std::vector<std::string> whole;
  for (const auto& [key, row] : all_rows()) {
    if (row.last_opset != kNewestOpset) continue;
    if (*row.support == '\0') {
      whole.push_back(cat("`", row.name, "`"));
    } else {
      table += cat("| `", row.name, "` | ", row.support, " |\n");
    }
  }
  return cat(table, "| ", join(whole), " | |\n");
}

}  // namespace npu::onnx
