#pragma once

// What the lowerings of quantized operators share.

#include <cstdint>
#include <optional>

#include "formats/onnx/node_reader.h"

namespace npu::onnx {

// The elements of a tensor that share a scale, where there are several scales.
struct Granularity {
  int64_t axis = 1;
  // 0 for a scale for each index of the axis.
  int64_t block_size = 0;
};

// These are QuantizeLinear and DequantizeLinear. A zero point may be absent.
Id quantize(Emitter& emit, Id x, Id scale, Id zero_point, Type to, Granularity granularity = {});
Id dequantize(Emitter& emit, Id x, Id scale, Id zero_point, Granularity granularity = {});

// The node's input `first`, whose scale and zero point are its next two.
Id real_input(NodeReader& reader, size_t first);

struct Quantized {
  Id stored;
  Id scale;
  Id zero_point;
};
// DynamicQuantizeLinear.
Quantized quantize_dynamically(Emitter& emit, Id x);

// A scale or a zero point, shaped to broadcast: a scalar if it is one number, and if it is a
// vector, along the axis that has `later_axes` after it.
Id broadcasting(Emitter& emit, Id parameter, int later_axes);

}  // namespace npu::onnx
