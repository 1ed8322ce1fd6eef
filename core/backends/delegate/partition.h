#pragma once

#include <span>
#include <vector>

#include "backends/delegate/network.h"
#include "backends/delegate/screen.h"

namespace npu::delegate {

// An entry of the execution plan: one operation, or several that the delegate runs as one.
struct Piece {
  static constexpr int32_t kNew = -1;

  std::vector<OperationId> operations;
  // The node that the delegate knows it as, which for one of the file's is its OperationId.
  int32_t node = kNew;

  bool operator==(const Piece&) const = default;
};

// Each operation that has work to do, in the file's order.
std::vector<Piece> undivided_plan(const Network& network);

// Gathers the pieces whose nodes are claimed into few new ones, and returns the whole plan in an
// order that it can run in. A claimed operation that no partition can hold stays as it is.
std::vector<Piece> cut_into_partitions(const Network& network, std::vector<Piece> plan,
                                       const std::vector<bool>& is_claimed, Kind kind);

struct Boundary {
  // A tensor that the delegate knows, and the value that is copied to it or from it.
  struct Copy {
    ir::ValueId tensor;
    ir::ValueId value;
  };

  // These tensors are in ascending order, as TFLite lists them. The inputs include constants.
  std::vector<ir::ValueId> inputs;
  std::vector<ir::ValueId> outputs;
  // Each run copies these in and out. An operator's state goes both ways.
  std::vector<Copy> fed;
  std::vector<Copy> results;
};
Boundary boundary_of(const Network& network, std::span<const OperationId> partition);

}  // namespace npu::delegate
