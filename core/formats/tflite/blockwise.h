#pragma once

// Weights with a scale for each block of a row. They are the second input of their operator.

#include <vector>

#include "formats/tflite/operator_reader.h"
#include "ir/ops/compressed.h"

namespace npu::tflite {

bool has_blockwise_weights(const OperatorReader& reader);

struct BlockwiseWeights {
  ir::ValueId integers;
  ir::ValueId scales;
  ir::Compressed compressed;
};
BlockwiseWeights read_blockwise_weights(OperatorReader& reader);

}  // namespace npu::tflite
