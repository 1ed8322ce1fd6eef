#pragma once

// How the host stops a call that has no job, such as a load, while it waits for a helper program.

#include "base/run_control.h"

namespace npu {

// For the calling thread. Null removes it.
void set_thread_poll(RunControl::Poll poll, void* poll_data);

// A RunControl::Poll that asks the calling thread's, if it has one.
int32_t ask_thread_poll(void* /*unused*/);

}  // namespace npu
