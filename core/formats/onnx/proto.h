#pragma once

// The parts of an ONNX file that we read. Text and tensors are views of the file's bytes.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/memory_budget.h"

namespace npu::onnx::proto {

struct Graph;

struct Tensor {
  std::string_view name;
  int64_t type = 0;
  std::vector<int64_t> dimensions;
  // Little-endian, and packed if narrower than a byte.
  std::optional<std::string_view> raw;
  // The whole message, for elements that are stored as a list of numbers.
  std::string_view message;
  bool is_external = false;
  std::string_view location;
  std::string_view offset;
  std::string_view length;
};

// The listed elements of a tensor, each as its bits.
std::vector<uint64_t> listed_elements(const Tensor& tensor);
inline constexpr int64_t kStringType = 8;
std::vector<std::string_view> listed_strings(const Tensor& tensor);

struct SparseTensor {
  Tensor values;
  Tensor indices;
  std::vector<int64_t> dimensions;
};

struct Attribute {
  std::string_view name;
  // In a function's body, it names the attribute of the call that this stands for.
  std::string_view reference;
  // A single value is a list of one.
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::vector<std::string_view> texts;
  CountedVector<Tensor> tensors;
  CountedVector<SparseTensor> sparse_tensors;
  CountedVector<Graph> graphs;
};

struct Node {
  // It is empty for ONNX's own operators.
  std::string_view domain;
  std::string_view op;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  CountedVector<Attribute> attributes;
};

struct Declared {
  std::string_view name;
  // "a sequence" and the like, or empty for a tensor.
  std::string_view other_kind;
  int64_t type = 0;
  // -1 where symbolic or unknown. For a sequence, they are those of its items.
  std::optional<std::vector<int64_t>> dimensions;
  // One for each dimension, empty unless it is symbolic.
  std::vector<std::string_view> dimension_names;
};

struct Graph {
  CountedVector<Node> nodes;
  CountedVector<Tensor> initializers;
  CountedVector<SparseTensor> sparse_initializers;
  CountedVector<Declared> inputs;
  CountedVector<Declared> outputs;
};

struct Opset {
  std::string_view domain;
  int64_t version = 0;
};

struct Function {
  std::string_view domain;
  std::string_view name;
  std::string_view overload;
  CountedVector<Opset> opsets;
  CountedVector<Attribute> defaults;
  Graph body;
};

struct Model {
  CountedVector<Opset> opsets;
  std::optional<Graph> graph;
  CountedVector<Function> functions;
};

// ONNX has no magic number, so this goes by the message's first field.
bool opens_like_model(std::string_view bytes);
Model parse_model(std::string_view bytes);

// The names of a classical model's classes, in the order of its scores. Empty unless they are
// strings.
std::vector<std::string_view> class_names(const Model& model);
// The same, which parses no graph unless the model is a classical one.
std::vector<std::string_view> class_names(std::string_view bytes);

}  // namespace npu::onnx::proto
