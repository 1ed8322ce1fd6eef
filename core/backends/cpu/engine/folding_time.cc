#include "backends/cpu/engine/folding_time.h"

#include <ctime>
#include <utility>

#include "base/error.h"
#include "base/limits.h"

namespace npu::cpu {
namespace {

thread_local FoldingTime* folding_time_in_scope = nullptr;

std::chrono::nanoseconds thread_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

FoldingTime::FoldingTime(RunControl* run)
    : outer_(std::exchange(folding_time_in_scope, this)),
      run_(run),
      allowed_(std::chrono::seconds(limits::kFoldingSeconds)) {
  control_.arm(-1, is_over, this);
}

FoldingTime::~FoldingTime() { folding_time_in_scope = outer_; }

void FoldingTime::allow_for(int64_t constant_bytes) {
  if (folding_time_in_scope == nullptr) return;
  folding_time_in_scope->allowed_ +=
      std::chrono::seconds(constant_bytes / limits::kBytesPerFoldingSecond);
}

void FoldingTime::spend(FunctionRef<void(RunControl&)> fold) {
  if (folding_time_in_scope != nullptr) return folding_time_in_scope->measure(fold);
  FoldingTime().measure(fold);
}

int32_t FoldingTime::is_over(void* self) {
  const auto& time = *static_cast<FoldingTime*>(self);
  const bool is_run_over = time.run_ != nullptr && time.run_->should_stop();
  return is_run_over || time.spent_ + thread_cpu_time() - time.fold_began_ > time.allowed_ ? 1 : 0;
}

void FoldingTime::measure(FunctionRef<void(RunControl&)> fold) {
  fold_began_ = thread_cpu_time();
  try {
    control_.check();
    fold(control_);
  } catch (const Error&) {
    if (!control_.is_stopped()) throw;
    if (run_ != nullptr) run_->check();
    fail(ErrorKind::kLimit, "computing the model's constants takes more than the ",
         std::chrono::duration_cast<std::chrono::seconds>(allowed_).count(),
         " s of CPU time allowed");
  }
  spent_ += thread_cpu_time() - fold_began_;
}

}  // namespace npu::cpu
