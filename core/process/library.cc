#include "process/library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace npu {
namespace {

bool is_missing_library(const std::string& name, const std::string& complaint) {
  if (name.find('/') != std::string::npos) {
    return access(name.c_str(), F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR);
  }
  // The loader names the file that it missed, which may instead be one that the library needs.
  return complaint.find(name + ": ") != std::string::npos &&
         complaint.find(std::strerror(ENOENT)) != std::string::npos;
}

}  // namespace

std::optional<Library> Library::open(const std::string& name) {
  if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return Library(handle);
  const std::string complaint = dlerror();
  if (is_missing_library(name, complaint)) return std::nullopt;
  fail(ErrorKind::kDevice, "cannot load ", quote(name), ": ", complaint);
}

void* Library::find(const char* symbol) const { return dlsym(handle_, symbol); }

}  // namespace npu
