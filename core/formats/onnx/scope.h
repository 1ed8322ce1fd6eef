#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "formats/onnx/node_reader.h"
#include "formats/onnx/tensor.h"

namespace npu::onnx {

// What all the scopes of one model share.
struct Library {
  Library(const proto::Model& model, const formats::Request& request);

  const formats::Request& request;
  const std::vector<std::string_view> class_names;

  // The key is the domain, the name and the overload.
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;
  std::map<Key, const proto::Function*> functions;
  // A function or a loop is lowered many times, and its tensors decoded once.
  std::unordered_map<const void*, ir::Value> tensors;
  // Calls within calls multiply, so a small file can stand for any number.
  int64_t nodes_read = 0;
  MemoryCharge nodes_charge;
};

// The names of one graph or function body, whose nodes it lowers into a draft. Several may share a
// draft, as calls and settled branches are written in place.
class Scope {
 public:
  // The model's own graph.
  Scope(Library& library, Draft& draft, std::span<const proto::Opset> opsets);
  // A subgraph, which also sees the names of `outer`.
  Scope(const Scope& outer, Draft& draft);

  Draft& draft() const { return draft_; }
  template <class Stored>
  Id add_tensor(const Stored& tensor) const {
    ir::Value& value = library_.tensors[&tensor];
    if (!value.data) value = read_tensor(tensor, library_.request);
    return draft_.add_constant(value);
  }
  // The index of each among the model's class names. Any other string is `unsupported`.
  Integers class_indices(std::span<const std::string_view> names) const;
  int64_t opset(std::string_view domain) const;
  // What a function's attribute reference stands for, which may be nothing.
  const proto::Attribute* resolve(const proto::Attribute& attribute) const;

  void define(std::string_view name, Operand operand);
  // The value stands in for one that has the name already.
  void define_unnamed(std::string_view name, Operand operand);
  // For what cannot be a value. Nodes that read it are refused with the reason.
  void define_refused(std::string_view name, Id id, std::string reason);
  // Lowers the initializers and the nodes, and returns the outputs. Inputs are defined first.
  std::vector<Operand> read(const proto::Graph& graph);
  std::vector<Operand> read(const proto::Graph& graph, std::span<const Operand> inputs);

 private:
  struct Binding {
    Operand operand;
    std::string refusal;
  };
  using Arguments = std::unordered_map<std::string_view, const proto::Attribute*>;

  Scope(const Scope& caller, const proto::Function& function, const Arguments& arguments);

  Binding look_up(std::string_view name, const ir::Source& reader) const;
  template <class Stored>
  void read_initializer(const Stored& tensor, std::string_view name, int64_t type);
  void read_names(const proto::Tensor& tensor);
  void read_node(const proto::Node& node, int64_t index);
  std::vector<Operand> lower(const proto::Node& node, const ir::Source& source,
                             std::span<const Binding> inputs);
  std::vector<Operand> call(const proto::Node& node, const proto::Function& function,
                            std::vector<Operand> inputs) const;

  Library& library_;
  Draft& draft_;
  const Scope* const outer_ = nullptr;
  const std::span<const proto::Opset> opsets_;
  const Arguments* const arguments_ = nullptr;
  const int depth_ = 0;
  // Names inside what is written in place need not be unique, so its values go without.
  const bool names_values_ = true;
  std::unordered_map<std::string_view, Binding> names_;
};

}  // namespace npu::onnx
