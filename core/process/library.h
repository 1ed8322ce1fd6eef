#pragma once

#include <optional>
#include <string>

namespace npu {

// A vendor's shared library. Its symbols stay private to it, and it is never unloaded, since it may
// have left threads or exit handlers behind.
class Library {
 public:
  // Takes a path, or a name for the loader to look up. Empty if there is no such file; one that is
  // there and does not load is a `device` error.
  static std::optional<Library> open(const std::string& name);

  // Null if it has no such symbol.
  void* find(const char* symbol) const;

 private:
  explicit Library(void* handle) : handle_(handle) {}

  void* handle_;
};

// Whether dlerror's `complaint` says that no folder holds a file of that name.
bool loader_found_nothing(const std::string& name, const std::string& complaint);

}  // namespace npu
