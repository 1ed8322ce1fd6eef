#pragma once

// The main function of a helper program, which ChildProcess starts.
//
// A host that ignores SIGCHLD, as the BEAM does, cannot learn how its child ended. So the program
// forks. The inner half does the work. The outer half runs no foreign code: it sends the host the
// inner half's id and later its wait status, each as an int, and kills it when the host sends a
// byte or is gone.

#include "process/message_socket.h"

namespace npu {

// The descriptors that a helper program starts with.
inline constexpr int kHelperMessages = 3;
inline constexpr int kHelperControl = 4;

// Calls `serve` in the inner half, which should return when the channel closes. Both halves then
// end without exit handlers, in which foreign code may crash. It returns, with an exit status, only
// if the program was not started by a ChildProcess.
int helper_main(void (*serve)(const MessageSocket& host));

}  // namespace npu
