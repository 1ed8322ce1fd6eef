#include "process/library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace npu {
namespace {

// As in "dlopen(x, 0x0006): tried: 'x' (no such file), '/usr/lib/x' (no such file, not in dyld
// cache)". If it misses another library, that one is named before "tried".
bool dyld_found_nothing(const std::string& complaint) {
  constexpr std::string_view kReasonFollows = "' (";
  size_t at = complaint.find("): tried: '");
  if (at == std::string::npos) return false;
  while ((at = complaint.find(kReasonFollows, at)) != std::string::npos) {
    at += kReasonFollows.size();
    if (!std::string_view(complaint).substr(at).starts_with("no such file")) return false;
  }
  return true;
}

bool is_missing_library(const std::string& name, const std::string& complaint) {
  if (name.find('/') == std::string::npos) return loader_found_nothing(name, complaint);
  return access(name.c_str(), F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

}  // namespace

bool loader_found_nothing(const std::string& name, const std::string& complaint) {
  if (complaint.starts_with("dlopen(")) return dyld_found_nothing(complaint);
  // glibc and musl name the file that they missed, which may instead be one that the library needs.
  return (" " + complaint).find(" " + name + ": ") != std::string::npos &&
         complaint.find(std::strerror(ENOENT)) != std::string::npos;
}

std::optional<Library> Library::open(const std::string& name) {
  if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return Library(handle);
  const std::string complaint = dlerror();
  if (is_missing_library(name, complaint)) return std::nullopt;
  fail(ErrorKind::kDevice, "cannot load ", quote(name), ": ", complaint);
}

void* Library::find(const char* symbol) const { return dlsym(handle_, symbol); }

}  // namespace npu
