#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "backends/cpu/engine/chain.h"
#include "backends/cpu/engine/plan.h"
#include "base/function_ref.h"

namespace npu::cpu {

// The steps of one run, those of its branches and loops included, in the order that each first ran.
// A step that runs again adds to its row, and a row's time leaves out that of the rows within it.
class Profile {
 public:
  void clear();
  // Lists a step, and times `run` if the step has anything to do.
  void add_step(const ir::Graph& graph, const Plan& plan, const Plan::Entry& entry,
                FunctionRef<void()> run);
  // A chain notes here how its time is shared among its steps.
  std::span<double> link_seconds() { return link_seconds_; }
  // All the planning of a run is one row.
  void time_planning(FunctionRef<void()> planning);

  const std::vector<StepRecord>& rows() const { return rows_; }

 private:
  // Returns the row of a node, or of planning for null. A new row starts as what `make` returns.
  size_t row_for(const ir::Node* key, FunctionRef<StepRecord()> make);
  void time(size_t row, FunctionRef<void()> work);

  std::vector<StepRecord> rows_;
  std::unordered_map<const ir::Node*, size_t> row_of_;
  std::array<double, Chain::kMostLinks> link_seconds_{};
  double seconds_ = 0;
  int32_t depth_ = 0;
};

}  // namespace npu::cpu
