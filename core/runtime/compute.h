#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "runtime/graph.h"

namespace npu::runtime {

// A compute unit's work, as a batch of matrix products.
struct Product {
  ir::Typespec result;
  int64_t batch;
  int64_t rows;
  int64_t depth;
  int64_t columns;

  uint64_t operations() const { return 2 * static_cast<uint64_t>(result.elements()) * depth; }
};

// Operands that do not fit the unit ("gemm", "batched_gemm" or "conv1x1") are invalid input.
Product describe_product(std::string_view unit, const HostTensor& a, const HostTensor& b);

// Runs the units as one-operator graphs, whose pooled runners keep their packing memory.
class ComputeUnits {
 public:
  explicit ComputeUnits(std::shared_ptr<Context> context) : context_(std::move(context)) {}

  void run(std::string_view unit, const HostTensor& a, const HostTensor& b, void* result,
           int64_t capacity);

 private:
  std::shared_ptr<Graph> graph_for(ir::Type type);

  std::shared_ptr<Context> context_;
  // There is a graph for f32 and one for s8. bookkeeping_mutex() guards them.
  std::array<std::shared_ptr<Graph>, 2> graphs_;
};

}  // namespace npu::runtime
