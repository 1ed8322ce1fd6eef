#pragma once

#include <string>
#include <string_view>

namespace npu {

// Text from a file or a caller, as UTF-8 that cannot steer a terminal or break a line. Each byte
// that is malformed or part of a control character becomes \xNN. Doing it again changes nothing.
std::string printable(std::string_view text);

}  // namespace npu
