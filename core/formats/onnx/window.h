#pragma once

// What convolutions and pools share.

#include <vector>

#include "formats/onnx/node_reader.h"
#include "ir/ops/linear.h"

namespace npu::onnx {

// Reads auto_pad, pads, strides and dilations, and returns a slide for each axis of space.
std::vector<ir::Slide> read_slides(const NodeReader& reader, int spatial_rank);

// What a node that convolves asks for, in 1 to 3 dimensions.
struct Convolution {
  // [batch, channels, space...] and [out, in / groups, space...].
  Id input;
  Id weights;
  Id bias = ir::kAbsent;
  // Its window and groups are filled in from the node's attributes.
  ir::Linear linear;
  // The type and quantization of the result.
  ir::Value declared;
};
// Gives [batch, out, space...].
Id convolve(NodeReader& reader, Convolution convolution);
// Its weights are [in, out / groups, space...].
Id convolve_transposed(NodeReader& reader, Convolution convolution);

}  // namespace npu::onnx
