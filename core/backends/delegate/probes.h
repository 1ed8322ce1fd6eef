#pragma once

// Tiny networks by which a delegate's library is found out.

#include <span>
#include <string_view>

#include "backends/delegate/screen.h"

namespace npu::delegate {

// Operators that tell delegates apart by which of them they claim. They are never run.
Network make_questionnaire();
Kind judge(std::string_view kernel, std::span<const OperationId> claimed);

// A network that every Teflon can compile, if its device works.
Network make_plain_convolution();

}  // namespace npu::delegate
