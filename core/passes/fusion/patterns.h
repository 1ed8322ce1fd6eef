#pragma once

// Each looks for a pattern of operators that ends at the node, and if it finds one, writes what
// replaces it and returns true.

#include "passes/passes.h"

namespace npu::passes {

// SiLU, hard swish and both forms of GELU.
bool fuse_gated_activation(const ir::Node& node, Editor& editor);
// Layer and RMS normalization.
bool fuse_normalization(const ir::Node& node, Editor& editor);
// The logarithm of a softmax, which is finite where the probabilities underflow.
bool fuse_log_softmax(const ir::Node& node, Editor& editor);
// PyTorch's spelling of atan2, which gives -pi for pi and NaN at the origin.
bool fuse_atan2(const ir::Node& node, Editor& editor);
// A scale or a shift for each channel, such as batch normalization, goes into the layer before it.
bool fold_affine(const ir::Node& node, Editor& editor);
bool fuse_attention(const ir::Node& node, Editor& editor);
// The rotary embedding of queries goes into their attention.
bool absorb_rotation(const ir::Node& node, Editor& editor);
// One constant index, which is how exporters write x[:, 0], needs only a strided copy.
bool slice_instead_of_gather(const ir::Node& node, Editor& editor);

}  // namespace npu::passes
