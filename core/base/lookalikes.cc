#include "base/lookalikes.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"

namespace npu {
namespace {

using namespace std::string_view_literals;

struct Lookalike {
  std::string_view mark;
  const char* description;
  size_t offset = 0;
};

constexpr Lookalike kLookalikes[] = {
    {"\x1f\x8b\x08", "a gzip archive, not a model; unpack it first"},
    {"\3757zXZ", "an xz archive, not a model; unpack it first"},
    {"1AY&SY", "a bzip2 archive, not a model; unpack it first", 4},
    {"\x28\xb5\x2f\xfd", "a Zstandard archive, not a model; unpack it first"},
    {"7z\xbc\xaf", "a 7-Zip archive, not a model; unpack it first"},
    {"ustar", "a tar archive, not a model; unpack it first", 257},
    {"GGUF", "a GGUF file, which this library does not run; export the model to ONNX"},
    {"\0\0\0\0{\""sv, "a safetensors file, which holds weights and no graph", 4},
    {"\xff\xd8\xff", "a JPEG image, not a model"},
    {"\x89PNG", "a PNG image, not a model"},
    {"WEBPVP8", "a WebP image, not a model", 8},
    {"ftyphe", "a HEIC image, not a model", 4},
    {"ftypmif1", "a HEIC or AVIF image, not a model", 4},
    {"ftypavi", "an AVIF image, not a model", 4},
};

// How far into a file its first tag or its first zip entry may lie, after any blank padding.
constexpr size_t kOpeningSize = 1024;

// What follows byte order marks, blank lines and zeros.
std::string_view opening(std::string_view file) {
  const size_t start = file.find_first_not_of("\xef\xbb\xbf\xfe\xff \t\r\n\f\0"sv);
  return file.substr(std::min(start, file.size()), kOpeningSize);
}

void refuse_text(std::string_view text) {
  require(!text.starts_with("version https://git-lfs"),
          "it is a Git LFS pointer, not the model itself; run `git lfs pull`");
  require(!text.starts_with("<?xml") || text.find("<html") != std::string_view::npos,
          "it is XML, such as a server's error message, not a model");
  // In UTF-16 a zero follows each of these characters.
  const size_t next = text.find_first_not_of(" \t\r\n\0"sv, 1);
  if (next > 16 || next >= text.size()) return;
  const auto second = static_cast<unsigned char>(text[next]);
  const bool is_tag =
      text[0] == '<' && next <= 2 && (std::isalpha(second) != 0 || second == '!' || second == '?');
  require(!is_tag, "it is a web page, not a model; download the raw file");
  require(text[0] != '{' || second != '"',
          "it is JSON, such as a configuration or a server's error message, not a model");
}

}  // namespace

void refuse_lookalike(std::string_view file) {
  for (const auto& [mark, description, offset] : kLookalikes) {
    require(!file.substr(std::min(offset, file.size())).starts_with(mark), "it is ", description);
  }
  refuse_text(opening(file));
  require(opening(file).find("PK\x03\x04") == std::string_view::npos,
          "it is a zip archive (such as .keras or .pt), not a model");
}

}  // namespace npu
