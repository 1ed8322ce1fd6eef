#include "formats/tflite/blockwise.h"

#include <algorithm>

#include "formats/tflite/tensor.h"
#include "formats/tflite/unread_fields.h"
#include "ir/ops/convert.h"

namespace npu::tflite {

bool has_blockwise_weights(const OperatorReader& reader) {
  const schema::Tensor* tensor = reader.subgraph().tensor(reader.optional_input(1));
  return tensor != nullptr && tensor->quantization() != nullptr &&
         tensor->quantization()->scheme_as_Blockwise() != nullptr;
}

BlockwiseWeights read_blockwise_weights(OperatorReader& reader) {
  SubgraphReader& subgraph = reader.subgraph();
  const schema::Tensor& tensor = *subgraph.tensor(reader.input(1));
  const schema::Blockwise& blocks = *tensor.quantization()->scheme_as_Blockwise();
  const std::string unread = find_unread_field(tensor);
  require_support(unread.empty(), unread);
  require_support(size_of(blocks.block_shape()) == 0, "its weights' blocks have several axes");

  ir::Value integers = ir::make_value(to_type(tensor.type()), read_declaration(tensor).example);
  integers.data = subgraph.file().buffer(tensor.buffer());
  require_support(integers.data && integers.shape.rank() == 2 && tensor.sparsity() == nullptr &&
                      ir::is_one_of(integers.type, {ir::Type::kS2, ir::Type::kS4, ir::Type::kS8}),
                  "its weights are in blocks, and are not a constant matrix of s2, s4 or s8");
  ir::check_value(integers);
  // Writers leave the tensor's number at 0, or set it to -1, where there is none.
  if (blocks.zero_points() > 0) {
    const ir::Constant& data = reader.value(subgraph.value_of(blocks.zero_points())).data;
    require_support(data && std::ranges::count(data.bytes(), std::byte{0}) == data.size(),
                    "its weights' blocks have zero points");
  }
  ir::ValueId scales = subgraph.value_of(blocks.scales());
  require(reader.value(scales).data && ir::is_float(reader.value(scales).type),
          "the scales of its weights' blocks are not constant floats");
  if (reader.value(scales).type != ir::Type::kF32)
    scales = reader.compute(ir::kDequantize, {scales});
  const ir::Compressed compressed{integers.type, integers.shape[1], blocks.block_size()};
  return {reader.add(std::move(integers)), scales, compressed};
}

}  // namespace npu::tflite
