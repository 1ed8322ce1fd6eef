#include "base/printable.h"

#include <flatbuffers/util.h>

namespace npu {
namespace {

// A malformed sequence is negative. The last two ranges end lines and reorder them.
bool is_printable(int point) {
  const auto is_within = [&](int first, int last) { return point >= first && point <= last; };
  return point >= 0x20 && !is_within(0x7f, 0x9f) && !is_within(0x2028, 0x202e) &&
         !is_within(0x2066, 0x2069);
}

}  // namespace

std::string printable(std::string_view text) {
  static constexpr char kHex[] = "0123456789abcdef";
  // Its terminator stops the decoder in a sequence that is cut short.
  const std::string source(text);
  std::string result;
  for (const char* next = source.c_str(); next != source.c_str() + source.size();) {
    const char* end = next;
    if (is_printable(flatbuffers::FromUTF8(&end))) {
      result.append(next, end);
      next = end;
    } else {
      const auto byte = static_cast<unsigned char>(*next++);
      result += {'\\', 'x', kHex[byte >> 4], kHex[byte & 15]};
    }
  }
  return result;
}

}  // namespace npu
