#pragma once

#include <map>
#include <string>

#include "formats/tflite/file.h"
#include "ir/graph.h"

namespace npu::tflite {

// Turns one subgraph into an ir::Graph, whose first values are the subgraph's tensors, in order.
class SubgraphReader {
 public:
  SubgraphReader(File& file, int64_t index);

  ir::Graph read() &&;

  File& file() const { return file_; }
  ir::Graph& graph() { return graph_; }
  // The value of a tensor index that the file gave.
  ir::ValueId value_of(int64_t tensor) const;

 private:
  void read_tensors();
  void read_operator(const schema::Operator& source, int64_t index);
  void require_readable(ir::ValueId id) const;

  File& file_;
  const schema::Subgraph& subgraph_;
  ir::Graph graph_;
  // Why a tensor could not be read. That matters only if something uses it.
  std::map<ir::ValueId, std::string> unreadable_;
};

}  // namespace npu::tflite
