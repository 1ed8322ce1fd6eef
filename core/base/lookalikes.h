#pragma once

#include <string_view>

namespace npu {

// Fails with an invalid model that says what the file is, if it is a kind that people pass by
// mistake.
void refuse_lookalike(std::string_view file);

}  // namespace npu
