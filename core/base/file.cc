#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "base/limits.h"

namespace npu {

void fail_to_read(const std::string& path, int code) {
  throw Error(ErrorKind::kIo,
              cat("cannot read ", quote(path), ": ", std::generic_category().message(code)), code);
}

Buffer read_file(const std::string& path) { return read_file(path, 0, INT64_MAX); }

Buffer read_file(const std::string& path, int64_t offset, int64_t size) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) fail_to_read(path, errno);
  if (S_ISDIR(status.st_mode)) fail_to_read(path, EISDIR);
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorKind::kIo, "cannot read ", quote(path), ": it is not a regular file");
  }
  size = std::clamp<int64_t>(status.st_size - offset, 0, size);
  if (size > limits::kFileBytes) {
    fail(ErrorKind::kLimit, quote(path), " has ", size, " bytes, and the most allowed is ",
         limits::kFileBytes);
  }

  Buffer contents(size);
  int64_t filled = 0;
  while (filled < contents.size()) {
    const size_t wanted = std::min<int64_t>(size - filled, kMostBytesPerCall);
    const ssize_t got = pread(file.get(), contents.data() + filled, wanted, offset + filled);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail_to_read(path, errno);
    if (got > 0) filled += got;
  }
  contents.resize(filled);
  return contents;
}

}  // namespace npu
