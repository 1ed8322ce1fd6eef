#pragma once

// Lowerings that ONNX's own operators share with those of other domains.

#include "formats/onnx/node_reader.h"
#include "ir/ops/normalize.h"

namespace npu::onnx {

// Over `axis` and all after it. The scale and the bias broadcast, and may be absent.
Id normalize_layer(Emitter& emit, Id x, int64_t axis, Id scale, Id bias, ir::LayerNormalize how);

}  // namespace npu::onnx
