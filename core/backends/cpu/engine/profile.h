#pragma once

#include <unordered_map>
#include <vector>

#include "backends/backend.h"
#include "base/function_ref.h"

namespace npu::cpu {

// The steps of one run, those of its branches and loops included, in the order that each first ran.
// A step that runs again adds to its row, and a row's time leaves out that of the rows within it.
class Profile {
 public:
  void clear();
  // For a step that has nothing to do.
  void list_step(const ir::Node& node, const StepRecord& record) { count(&node, record); }
  void time_step(const ir::Node& node, const StepRecord& record, FunctionRef<void()> step);
  // All the planning of a run is one row.
  void time_planning(FunctionRef<void()> planning);

  const std::vector<StepRecord>& rows() const { return rows_; }

 private:
  // Returns the row. The key is null for planning.
  size_t count(const ir::Node* key, const StepRecord& record);
  void time(size_t row, FunctionRef<void()> work);

  std::vector<StepRecord> rows_;
  std::unordered_map<const ir::Node*, size_t> row_of_;
  double seconds_ = 0;
  int32_t depth_ = 0;
};

}  // namespace npu::cpu
