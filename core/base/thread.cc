#include "base/thread.h"

#ifdef __linux__
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <memory>
#include <system_error>

#include "base/system.h"

namespace npu {
namespace {

// Our threads run nested subgraphs, a host's callbacks and vendors' libraries. By default musl
// gives a thread 128 KiB, and macOS 512 KiB.
constexpr size_t kLeastStackBytes = 2 << 20;

using ThreadBody = std::function<void()>;

void* run_thread_body(void* body) {
  (*std::unique_ptr<ThreadBody>(static_cast<ThreadBody*>(body)))();
  return nullptr;
}

#ifdef __linux__
// musl's sched_getscheduler always fails, and glibc's pthread_getschedparam may be out of date.
long scheduling_policy() { return syscall(SYS_sched_getscheduler, 0); }
#endif

}  // namespace

Thread start_thread([[maybe_unused]] const char* name, ThreadBody body) {
  auto owned = std::make_unique<ThreadBody>(std::move(body));
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  size_t stack_bytes = 0;
  pthread_attr_getstacksize(&attributes, &stack_bytes);
  if (stack_bytes < kLeastStackBytes) pthread_attr_setstacksize(&attributes, kLeastStackBytes);

  const SignalsBlocked inherited_by_the_thread;
  pthread_t thread{};
  const int code = pthread_create(&thread, &attributes, run_thread_body, owned.get());
  pthread_attr_destroy(&attributes);
  if (code != 0) throw std::system_error(code, std::generic_category());
  [[maybe_unused]] const ThreadBody* freed_by_the_thread = owned.release();
#ifdef __linux__
  pthread_setname_np(thread, name);
  // Else waking it could take the core from the thread that woke it, and stall a host's scheduler
  // for a whole time slice. A real-time policy is the host's choice, and is kept.
  const sched_param none{};
  if (scheduling_policy() == SCHED_OTHER) pthread_setschedparam(thread, SCHED_BATCH, &none);
#endif
  return Thread(thread);
}

void leave_batch_scheduling() {
#ifdef __linux__
  const sched_param none{};
  if (scheduling_policy() == SCHED_BATCH) pthread_setschedparam(pthread_self(), SCHED_OTHER, &none);
#endif
}

}  // namespace npu
