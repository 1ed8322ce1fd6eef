#include "backends/noe/container.h"

#include <string_view>

#include "base/error.h"
#include "base/lookalikes.h"

namespace npu::noe {

// All that is known of the format is that it holds an ELF file, after that file's length.
void check_container(const Buffer& bytes) {
  constexpr std::string_view kElfMagic = "\177ELF";
  constexpr size_t kLengthSize = 4;
  const std::string_view file(bytes.data<char>(), bytes.size());
  require(!file.empty(), "it is empty");
  refuse_lookalike(file);

  // The first is the graph. A later one may be an operator's program, whole inside a cut graph.
  const size_t start = file.find(kElfMagic, kLengthSize);
  require(start != std::string_view::npos, "it is not a .cix file: its ", file.size(),
          " bytes hold no compiled graph");
  uint32_t length = 0;
  for (size_t byte = 1; byte <= kLengthSize; ++byte) {
    length = length << 8 | static_cast<uint8_t>(file[start - byte]);
  }
  require(length > kElfMagic.size(), "it is not a .cix file: its graph claims ", length, " bytes");
  require(length <= file.size() - start, "it is truncated: its graph claims ", length,
          " bytes, and ", file.size() - start, " are there");
}

}  // namespace npu::noe
