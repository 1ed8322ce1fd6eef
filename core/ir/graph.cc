#include "ir/graph.h"

#include <utility>

#include "ir/real.h"

namespace npu::ir {

ValueId Graph::add_value(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

std::vector<int> count_readers(const Graph& graph) {
  std::vector<int> readers(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kAbsent) ++readers[id];
    }
  }
  for (const ValueId id : graph.outputs) ++readers[id];
  return readers;
}

Value zeros_like(const Value& value) {
  require(value.shape.is_fixed(), "tensor ", quote(value.name),
          " starts as zeros, and so cannot have the open shape ", value.shape);
  check_size(value.shape);
  Buffer data = Buffer::zeros(value.byte_size());
  if (value.is_quantized()) {
    const Buffer real = Buffer::zeros(value.elements() * int64_t{sizeof(float)});
    from_real(value, value.quantization, real.data<float>(), 0, value.elements(), data.data());
  }
  Value zeros = value;
  zeros.data = std::make_shared<Buffer>(std::move(data));
  return zeros;
}

}  // namespace npu::ir
