#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/delegate/abi.h"
#include "backends/delegate/delegate.h"
#include "base/function_ref.h"

namespace npu::delegate {

// Held during every call into a delegate, since etnaviv has state for the whole process.
std::timed_mutex& delegate_mutex();

// Keeps what a delegate reports, or what we have against its call, for the error that may follow.
void note_complaint(std::string_view text) noexcept;

// Calls the delegate. Empty if the call returned true; else a message that opens with `failure`.
std::string attempt(std::string_view failure, FunctionRef<bool()> call);

// One delegate object. Teflon keeps a graph's tensors in it, so it serves one graph.
class Plugin {
 public:
  explicit Plugin(const DeviceSettings& settings);
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin();

  tfl::Delegate* delegate() const { return delegate_; }
  // 'the delegate "PATH"'.
  const std::string& label() const { return label_; }

 private:
  std::string label_;
  // The delegate may keep pointers into them.
  std::vector<std::pair<std::string, std::string>> options_;
  std::vector<char*> keys_;
  std::vector<char*> values_;
  tfl::DestroyDelegate destroy_ = nullptr;
  tfl::Delegate* delegate_ = nullptr;
};

}  // namespace npu::delegate
