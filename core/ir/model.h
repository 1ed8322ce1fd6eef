#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace npu::tflite {
struct DelegateView;
}

namespace npu::ir {

// What a file says of a tensor that no rule needs.
struct Declaration {
  // Its name in the signature, if it has one.
  std::string alias;
  // Rules work every shape out again, so the exported one only fills gaps in descriptors.
  Shape shape = Shape::unranked();
  // Sizes that the file suggests for the dynamic dimensions.
  Shape example = Shape::unranked();
  // An ONNX input names each symbolic dimension. Exporters may give one name to two
  // sizes.
  std::vector<std::string> dimension_names;
  // A spiking network's ports set this: see runtime/spike_train.h.
  bool is_spike_train = false;
  // What the vision calls know of an input or an output, as metadata::Facts encodes it.
  std::string vision;
  // The file lists it among its outputs. Only ONNX's importer says so.
  bool is_output = false;
  // A vendor's library has worked `shape` out again.
  bool is_inferred = false;
};

// An importer's result.
struct Model {
  Graph graph;
  // For the first values of the graph, which are the file's own tensors.
  std::vector<Declaration> declarations;
  std::string signature;
  std::vector<std::string> signatures;
  // What the file's metadata states, as metadata::Facts encodes it.
  std::string stated;
  // What the option "shapes" has changed of the sizes that the file fixes, in words.
  std::vector<std::string> resized;
  bool is_tflite = false;
  bool is_onnx = false;
  // Null unless the file is a .tflite that is loaded for a delegate.
  std::shared_ptr<const tflite::DelegateView> delegate_view;
};

}  // namespace npu::ir
