#pragma once

#include <string>

#include "backends/backend.h"

namespace npu::runtime {

// A plan or a profile, with its totals.
class Report {
 public:
  explicit Report(Schedule schedule);

  const Schedule& schedule() const { return schedule_; }
  int64_t macs() const { return macs_; }
  double seconds() const { return seconds_; }
  // A table with a line for each step.
  const std::string& text() const { return text_; }

 private:
  Schedule schedule_;
  int64_t macs_ = 0;
  double seconds_ = 0;
  std::string text_;
};

// Billions of operations a second; 0 if nothing was measured.
inline double gops(double operations, double seconds) {
  return seconds > 0 ? operations / seconds / 1e9 : 0;
}

}  // namespace npu::runtime
