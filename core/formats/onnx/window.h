#pragma once

// What convolutions and pools share.

#include <vector>

#include "formats/lowering/convolution.h"
#include "formats/onnx/node_reader.h"

namespace npu::onnx {

// Reads auto_pad, pads, strides and dilations, and returns a slide for each axis of space.
std::vector<ir::Slide> read_slides(const NodeReader& reader, int spatial_rank);

using lowering::Convolution;

// The operands are [batch, channels, space...] and [out, in / groups, space...]. The window and the
// groups are read from the node's attributes.
// Gives [batch, out, space...].
Id convolve(NodeReader& reader, Convolution convolution);
// Its weights are [in, out / groups, space...].
Id convolve_transposed(NodeReader& reader, Convolution convolution);

}  // namespace npu::onnx
