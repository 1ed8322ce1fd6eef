#include "formats/nir/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "base/lookalikes.h"
#include "formats/nir/structure.h"
#include "process/child_process.h"
#include "process/thread_poll.h"

namespace npu::nir {
namespace {

#ifdef NPU_HAS_HDF5
constexpr bool kHasHdf5 = true;
#else
constexpr bool kHasHdf5 = false;
#endif
#ifdef __APPLE__
constexpr const char* kHdf5Installation = "brew install hdf5";
#else
constexpr const char* kHdf5Installation = "sudo apt-get install libhdf5-dev";
#endif

// The helper ends a loop itself, by its CPU time. This is for one that is stuck without using any.
Clock::time_point helper_deadline(int64_t bytes) {
  return Clock::now() + std::chrono::seconds(60 + (bytes >> 22));
}

// Each request has a process of its own, so that no damaged file can affect the next.
Buffer ask_hdf5_helper(std::vector<std::string> arguments, std::span<const std::byte> request,
                       Clock::time_point deadline) {
  require_support(kHasHdf5, "this build of npu has no HDF5, which NIR files need; install it (",
                  kHdf5Installation, ") and build again");
  ChildProcess helper("npu-hdf5", {.arguments = std::move(arguments)});
  helper.send(request, deadline);
  constexpr std::chrono::milliseconds kPollInterval(20);
  while (Clock::now() < deadline && !helper.wait(Clock::now() + kPollInterval)) {
    if (ask_thread_poll(nullptr) != 0) fail(ErrorKind::kCancelled, "npu-hdf5 was stopped");
  }
  Buffer reply;
  helper.receive(reply, deadline);
  if (reply.size() > 0) {
    MessageReader message(reply.bytes());
    throw read_error(message);
  }
  helper.receive(reply, deadline);
  return reply;
}

void replace_file(const std::string& path, std::span<const std::byte> contents) {
  const auto check = [&](bool succeeded, int code = 0) {
    if (succeeded) return;
    if (code == 0) code = errno;
    throw Error(ErrorKind::kIo,
                cat("cannot write ", quote(path), ": ", std::generic_category().message(code)),
                code);
  };
  // A symbolic link stays one, and the file that it names is replaced.
  std::error_code unresolved;
  std::filesystem::path target = std::filesystem::canonical(path, unresolved);
  if (unresolved) target = path;
  struct stat old {};
  const bool exists = stat(target.c_str(), &old) == 0;
  if (exists) {
    check(!S_ISDIR(old.st_mode), EISDIR);
    if (!S_ISREG(old.st_mode)) {
      fail(ErrorKind::kIo, "cannot write ", quote(path), ": it is not a regular file");
    }
    check(access(target.c_str(), W_OK) == 0);
  }

  const auto draft = target.parent_path() / cat(".npu-", getpid(), "-", std::random_device()());
  const FileDescriptor file(
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666));
  check(static_cast<bool>(file));
  try {
    while (!contents.empty()) {
      const ssize_t written = write(file.get(), contents.data(), contents.size());
      check(written >= 0 || errno == EINTR);
      if (written > 0) contents = contents.subspan(written);
    }
    // Some file systems, such as FAT, have no permissions to keep.
    if (exists) check(fchmod(file.get(), old.st_mode & 0777) == 0 || errno == EPERM);
    check(fsync(file.get()) == 0);
    check(rename(draft.c_str(), target.c_str()) == 0);
  } catch (const std::exception&) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace

bool is_hdf5(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  // A block of the user's own may come first, of 512 bytes or a larger power of two.
  for (size_t offset = 0; offset < text.size(); offset = offset == 0 ? 512 : 2 * offset) {
    if (text.substr(offset).starts_with("\x89HDF\r\n\x1a\n")) return true;
  }
  return false;
}

Entry read_document(std::span<const std::byte> file, const ReadLimits& limits) {
  if (!is_hdf5(file)) refuse_lookalike({reinterpret_cast<const char*>(file.data()), file.size()});
  require(is_hdf5(file), "it is not a NIR file: it has ", counted(file.size(), "byte"),
          " without the signature of HDF5");
  Entry root;
  try {
    const Buffer reply = ask_hdf5_helper({"read", cat(limits.bytes), cat(limits.nodes)}, file,
                                         helper_deadline(std::ssize(file) + limits.bytes));
    root = decode(reply.bytes());
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kDevice) throw;
    fail(ErrorKind::kInvalidModel, "it is damaged: HDF5 crashed or hung on it (", error.detail(),
         ")");
  }
  check_skeleton(root);
  return root;
}

void write_document(const Entry& root, const std::string& path) {
  check_skeleton(root);
  MessageWriter message;
  encode(root, message);
  Buffer contents;
  try {
    contents =
        ask_hdf5_helper({"write"}, message.bytes(), helper_deadline(std::ssize(message.bytes())));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kDevice) throw;
    fail(ErrorKind::kIo, "cannot write ", quote(path), ": ", error.detail());
  }
  replace_file(path, contents.bytes());
}

}  // namespace npu::nir
