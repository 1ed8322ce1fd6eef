#include "backends/cpu/engine/profile.h"

#include <algorithm>
#include <chrono>

namespace npu::cpu {

void Profile::clear() {
  rows_.clear();
  row_of_.clear();
  seconds_ = 0;
  depth_ = 0;
}

void Profile::time_step(const ir::Node& node, const StepRecord& record, FunctionRef<void()> step) {
  time(count(&node, record), step);
}

void Profile::time_planning(FunctionRef<void()> planning) {
  time(count(nullptr,
             {.source = {"planning"}, .is_planning = true, .kernel = "planner", .device = "cpu"}),
       planning);
}

size_t Profile::count(const ir::Node* key, const StepRecord& record) {
  const auto [found, is_new] = row_of_.emplace(key, rows_.size());
  const size_t index = found->second;
  if (is_new) {
    StepRecord& row = rows_.emplace_back(record);
    row.depth = depth_;
    // A subgraph has an arena of its own.
    if (depth_ > 0) {
      std::ranges::fill(row.input_offsets, -1);
      std::ranges::fill(row.output_offsets, -1);
    }
  } else {
    rows_[index].macs += record.macs;
    rows_[index].bytes += record.bytes;
  }
  return index;
}

void Profile::time(size_t row, FunctionRef<void()> work) {
  const double before = seconds_;
  const Clock::time_point start = Clock::now();
  ++depth_;
  work();
  --depth_;
  const double elapsed = std::chrono::duration<double>(Clock::now() - start).count();
  const double own = std::max(elapsed - (seconds_ - before), 0.0);
  rows_[row].seconds += own;
  seconds_ += own;
}

}  // namespace npu::cpu
