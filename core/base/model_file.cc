#include "base/model_file.h"

#include "base/file.h"

namespace npu {
namespace {

thread_local FileReader thread_reader = nullptr;
thread_local void* thread_reader_data = nullptr;

}  // namespace

void set_thread_file_reader(FileReader reader, void* user_data) {
  thread_reader = reader;
  thread_reader_data = user_data;
}

std::optional<std::span<const std::byte>> ask_file_reader(const std::string& path) {
  if (thread_reader == nullptr) return std::nullopt;
  const void* data = nullptr;
  size_t size = 0;
  const int32_t code = thread_reader(path.c_str(), &data, &size, thread_reader_data);
  if (code != 0) fail_to_read(path, code);
  if (data == nullptr) return std::nullopt;
  return std::span(static_cast<const std::byte*>(data), size);
}

Buffer read_model_file(const std::string& path) {
  const auto given = ask_file_reader(path);
  return given ? Buffer::copy_of(given->data(), std::ssize(*given)) : read_file(path);
}

}  // namespace npu
