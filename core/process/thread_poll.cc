#include "process/thread_poll.h"

namespace npu {
namespace {

thread_local RunControl::Poll thread_poll = nullptr;
thread_local void* thread_poll_data = nullptr;

}  // namespace

void set_thread_poll(RunControl::Poll poll, void* poll_data) {
  thread_poll = poll;
  thread_poll_data = poll_data;
}

int32_t ask_thread_poll(void* /*unused*/) {
  return thread_poll == nullptr ? 0 : thread_poll(thread_poll_data);
}

}  // namespace npu
