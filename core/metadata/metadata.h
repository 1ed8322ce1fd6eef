#pragma once

#include "base/buffer.h"
#include "metadata/facts.h"

namespace npu::metadata {

// What a model's file states of its use. Empty for a file that is neither TFLite nor ONNX.
Facts read_metadata(const Buffer& model);

// The same for a load, which damaged metadata must not stop: that becomes the fact "problem".
Facts salvage_metadata(const Buffer& model);

// From a text file, or from a model that has some.
Facts read_labels(const Buffer& file);

}  // namespace npu::metadata
