#include "backends/cpu/engine/profile.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

namespace npu::cpu {

void Profile::clear() {
  rows_.clear();
  row_of_.clear();
  seconds_ = 0;
  depth_ = 0;
}

void Profile::add_step(const ir::Graph& graph, const Plan& plan, const Plan::Entry& entry,
                       FunctionRef<void()> run) {
  const size_t known_rows = rows_.size();
  const size_t row =
      row_for(&graph.nodes[entry.node], [&] { return plan.record_of(entry, graph); });
  if (row < known_rows) {
    rows_[row].macs += entry.step.macs;
    rows_[row].bytes += entry.bytes;
  }
  if (!entry.runs) return;
  const double before = rows_[row].seconds;
  link_seconds_ = {};
  time(row, run);
  const double noted = std::reduce(link_seconds_.begin(), link_seconds_.end());
  if (!entry.chain || noted == 0) return;
  const double scale = (std::exchange(rows_[row].seconds, before) - before) / noted;
  const Plan::Entry* link = &entry + 1 - entry.chain->size();
  for (size_t index = 0; index < entry.chain->size(); ++index, ++link)
    rows_[row_of_[&graph.nodes[link->node]]].seconds += link_seconds_[index] * scale;
}

void Profile::time_planning(FunctionRef<void()> planning) {
  const auto make = [] {
    return StepRecord{
        .source = {"planning"}, .is_planning = true, .kernel = "planner", .device = "cpu"};
  };
  time(row_for(nullptr, make), planning);
}

size_t Profile::row_for(const ir::Node* key, FunctionRef<StepRecord()> make) {
  const auto [found, is_new] = row_of_.emplace(key, rows_.size());
  if (is_new) {
    StepRecord& row = rows_.emplace_back(make());
    row.depth = depth_;
    // A subgraph has an arena of its own.
    if (depth_ > 0) {
      std::ranges::fill(row.input_offsets, -1);
      std::ranges::fill(row.output_offsets, -1);
    }
  }
  return found->second;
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
