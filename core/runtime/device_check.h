#pragma once

// Tries a model on a device in the ways that a first run on new hardware should.

#include <memory>
#include <string>
#include <vector>

#include "runtime/context.h"
#include "runtime/load/load_options.h"

namespace npu::runtime {

struct CheckStep {
  enum class Outcome { kPassed, kFailed, kSkipped };

  std::string name;
  Outcome outcome = Outcome::kPassed;
  std::string detail;
  // What is likely to have caused a failure. It may be empty.
  std::string cause;
};

struct DeviceCheck {
  std::vector<CheckStep> steps;

  bool has_passed() const;
  // The report to paste into a bug.
  std::string text() const;
};

// What goes wrong is in the result. Only a cancel by the thread's poll is thrown.
DeviceCheck check_device(const std::shared_ptr<Context>& context, const std::string& path,
                         const LoadOptions& options, const char* version);

}  // namespace npu::runtime
