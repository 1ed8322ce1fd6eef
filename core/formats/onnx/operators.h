#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/node_reader.h"

namespace npu::onnx {

// The newest version of ONNX's own operators whose changes have been read.
inline constexpr int64_t kNewestOpset = 29;

enum class Takes { kTensors, kAnything };

// Each file in ops/ has a function that returns its rows; registry.inc lists those functions.
struct OperatorRow {
  // With its domain unless that is ONNX's own: "Conv", "com.microsoft.QLinearAdd".
  const char* name;
  // Separated by spaces: all that the lowering reads or may ignore. A node with another is refused.
  const char* attributes;
  // Any limits, for docs/onnx.md.
  const char* support;
  void (*import)(NodeReader&);
  // An earlier form of an operator names the last opset that has it.
  int64_t last_opset = kNewestOpset;
  // Whether its lowering looks at the forms of its operands.
  Takes takes = Takes::kTensors;
};
using OperatorRows = std::vector<OperatorRow>;

#define NPU_OPERATOR_FAMILY(rows) OperatorRows rows();
#include "formats/onnx/ops/registry.inc"
#undef NPU_OPERATOR_FAMILY

const OperatorRow* find_operator(std::string_view name, int64_t opset = kNewestOpset);
// Returns the table in Markdown.
std::string operator_table();

}  // namespace npu::onnx
