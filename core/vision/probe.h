#pragma once

// What a graph's structure tells of its outputs, with no picture. An element is followed back
// through the arithmetic of the head to the last learned layers, which are taken to give 0. So a
// score is seen to end in a sigmoid, and a box comes out as its anchor, in the model's own unit.

#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "ir/op.h"

namespace npu::vision {

// Computes a node whose inputs are constants.
using Evaluator = FunctionRef<std::vector<ir::Constant>(const ir::Operands&)>;

// The last thing that happened to an element, other than being moved, scaled or shifted.
enum class Ending {
  kUnknown,
  kConstant,
  // A convolution or a matrix product.
  kLinear,
  kLogSoftmax,
  // A mean or a maximum of features.
  kPooled,
  kSigmoid,
  kSoftmax,
  kExponential,
  kArgMax,
  kOther,
};

struct Element {
  Ending ending = Ending::kUnknown;
  float value = 0;
  // The sigmoid or the softmax whose results it is a weighted sum of, as in an ensemble.
  Ending summed = Ending::kUnknown;
};

inline bool is_probability(Ending ending) {
  return ending == Ending::kSigmoid || ending == Ending::kSoftmax;
}

class Probe {
 public:
  // `values` are the graph's, with a fixed shape for each input. `declared` gives the file's shape
  // for a value, in case no rule does. A graph that contradicts itself is an invalid model.
  Probe(const ir::Graph& graph, std::vector<ir::Value> values,
        FunctionRef<ir::Shape(ir::ValueId)> declared, Evaluator evaluate);

  // Whether the inputs' shapes suit every operator that has rules.
  bool fits() const { return fits_; }
  const ir::Graph& graph() const { return graph_; }
  const ir::Value& value(ir::ValueId id) const { return values_[id]; }
  bool uses(const ir::Op& op) const;

  // Null for an input or a constant.
  const ir::Node* writer(ir::ValueId id) const;
  // The value whose elements this one only relabels: by a reshape, a cast or a quantization.
  ir::ValueId origin(ir::ValueId id) const;
  // By its place in row-major order.
  Element trace(ir::ValueId id, int64_t place) const { return trace(id, place, 0); }

 private:
  void infer(const ir::Node& node, Evaluator evaluate);
  Element trace(ir::ValueId id, int64_t place, int depth) const;
  Element trace_move(const ir::Node& node, ir::ValueId id, int64_t place, int depth) const;
  Element trace_arithmetic(const ir::Node& node, int64_t place, int depth) const;

  const ir::Graph& graph_;
  std::vector<ir::Value> values_;
  std::vector<const ir::Node*> writers_;
  std::vector<bool> follows_from_shapes_;
  // Such a shape may contradict those of the node's inputs.
  std::vector<bool> has_declared_shape_;
  bool fits_ = true;
  // A file decides how long both of these take.
  int64_t foldable_elements_ = 1 << 22;
  mutable int64_t steps_left_ = 200'000;
};

// Whether a node's first output has the elements of its first input, in the same order.
bool relabels(const ir::Node& node);
bool is_learned(const ir::Node& node);
bool is_one_of(const ir::Node& node, std::initializer_list<const ir::Op*> ops);

}  // namespace npu::vision
