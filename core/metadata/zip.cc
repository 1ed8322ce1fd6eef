#include "metadata/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "base/error.h"

namespace npu::metadata {
namespace {

constexpr uint32_t kLargestMember = 16 << 20;

std::string_view zip_part(std::string_view bytes, uint64_t offset, uint64_t size) {
  require(offset <= bytes.size() && size <= bytes.size() - offset,
          "the zip archive at its end is damaged");
  return bytes.substr(offset, size);
}

uint32_t zip_number(std::string_view bytes, uint64_t offset, int size) {
  const std::string_view field = zip_part(bytes, offset, size);
  uint32_t number = 0;
  for (int index = size - 1; index >= 0; --index) {
    number = number << 8 | static_cast<uint8_t>(field[index]);
  }
  return number;
}

// A damaged stream gives other bytes, which the checksum then refuses.
Buffer expand(std::string_view stream, uint32_t size) {
  constexpr uint64_t kBestRatio = 1032;
  require(size <= kBestRatio * stream.size(), "the zip archive at its end is damaged");
  Buffer text = Buffer::zeros(size);
  z_stream state{.next_in = reinterpret_cast<const Bytef*>(stream.data()),
                 .avail_in = static_cast<uInt>(stream.size()),
                 .next_out = text.data<Bytef>(),
                 .avail_out = size};
  // A negative size of window means a stream with no header, as zip has.
  if (inflateInit2(&state, -MAX_WBITS) != Z_OK) fail(ErrorKind::kLimit, "out of memory");
  inflate(&state, Z_FINISH);
  inflateEnd(&state);
  return text;
}

}  // namespace

std::string ZipMember::contents() const {
  if (size > kLargestMember) {
    fail(ErrorKind::kLimit, "its file ", quote(name), " has ", size,
         " bytes, and the most allowed is ", kLargestMember);
  }
  const Buffer text = bytes();
  return {text.data<char>(), static_cast<size_t>(text.size())};
}

Buffer ZipMember::bytes() const {
  constexpr uint32_t kStored = 0;
  constexpr uint32_t kDeflated = 8;
  require_support(method == kStored || method == kDeflated, "its file ", quote(name),
                  " is compressed by zip's method ", method, ", and not stored or deflated");
  const std::string_view stored =
      zip_part(record, 30 + zip_number(record, 26, 2) + zip_number(record, 28, 2), stored_size);
  Buffer text =
      method == kStored ? Buffer::copy_of(stored.data(), std::ssize(stored)) : expand(stored, size);
  require(crc32(0, text.data<Bytef>(), static_cast<uInt>(text.size())) == checksum, "its file ",
          quote(name), " is damaged");
  return text;
}

std::vector<ZipMember> appended_zip(std::string_view bytes) {
  // The closing record is followed only by a comment, whose length it gives.
  constexpr size_t kClosingSize = 22;
  const std::string_view tail =
      bytes.substr(bytes.size() - std::min<size_t>(bytes.size(), 1 << 17));
  const size_t found = tail.rfind("PK\5\6");
  if (found == std::string_view::npos) return {};
  const std::string_view closing = tail.substr(found);
  if (closing.size() < kClosingSize ||
      closing.size() != kClosingSize + zip_number(closing, 20, 2)) {
    return {};
  }
  const uint64_t directory_size = zip_number(closing, 12, 4);
  const uint64_t directory_start = bytes.size() - closing.size() - directory_size;
  std::string_view directory = zip_part(bytes, directory_start, directory_size);
  // Offsets count from the start of the file or of the archive, depending on how it was appended.
  const uint64_t origin = directory_start - zip_number(closing, 16, 4);

  std::vector<ZipMember> members;
  while (directory.starts_with("PK\1\2")) {
    const uint32_t name_size = zip_number(directory, 28, 2);
    const uint64_t start = origin + zip_number(directory, 42, 4);
    members.push_back({.name = zip_part(directory, 46, name_size),
                       .record = zip_part(bytes, start, bytes.size() - start),
                       .method = zip_number(directory, 10, 2),
                       .checksum = zip_number(directory, 16, 4),
                       .stored_size = zip_number(directory, 20, 4),
                       .size = zip_number(directory, 24, 4)});
    const uint64_t size =
        46 + name_size + zip_number(directory, 30, 2) + zip_number(directory, 32, 2);
    directory.remove_prefix(zip_part(directory, 0, size).size());
  }
  return members;
}

}  // namespace npu::metadata
