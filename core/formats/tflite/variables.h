#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "formats/tflite/file.h"
#include "ir/value.h"

namespace npu::tflite {

// What a model keeps from one run to the next.
struct Variable {
  // Orders by first mention, so that a graph's states are the same on every load.
  struct Order {
    bool operator()(const Variable* a, const Variable* b) const { return a->number < b->number; }
  };

  size_t number = 0;
  // What it holds before the first run. It has no type until something is assigned, and without
  // data it holds real zeros.
  ir::Value first;
  // Open where it may change between runs.
  ir::Shape shape = ir::Shape::unranked();

  // The first call settles the type, and the shape that it starts with.
  void define(const ir::Value& contents, const ir::Shape& example);
  ir::Value first_contents(File& file) const;
};

// The variables of all the subgraphs of a model.
class Variables {
 public:
  Variable* resource(const std::string& container, const std::string& name);
  // A tensor that is marked as a variable.
  Variable* tensor(int64_t subgraph, int64_t index, const ir::Value& value,
                   const ir::Shape& example);
  // One that the file does not have. `purpose` and `subgraph` tell it from any other.
  Variable* flag(const std::string& purpose, int64_t subgraph);

 private:
  Variable* find(const std::string& key, const std::string& name);

  std::map<std::string, Variable> variables_;
};

}  // namespace npu::tflite
