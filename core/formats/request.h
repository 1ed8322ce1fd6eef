#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/external_data.h"
#include "ir/op.h"

namespace npu::formats {

// What an importer may need besides the bytes.
struct Request {
  // An empty signature asks for the model's first.
  std::string signature;
  std::function<Buffer(const ExternalData&)> read_external;
  // The option "shapes". Lowering may need a rank that only it gives.
  std::vector<std::string> shapes;
  // Computes a node whose inputs are constants.
  std::function<std::vector<ir::Constant>(const ir::Operands&)> evaluate;
  // These are NIR's load options of the same names.
  std::vector<std::string> outputs;
  std::optional<double> dt;
  std::optional<std::string> reset;
  // It asks the TFLite importer to fill in Model::delegate_view.
  bool is_for_delegate = false;
  // The caller has no more use for the weights in the bytes, so their pages may be given back as
  // they are copied. Else a load would hold them twice.
  bool may_discard_weights = false;
};

}  // namespace npu::formats
