#include "process/library.h"

#include <doctest/doctest.h>

namespace npu {
namespace {

TEST_CASE("a library that this system lacks is absent, by name or by path") {
  CHECK(!Library::open("libnpu-absent.so"));
  CHECK(!Library::open("/absent/libnpu-absent.so"));
}

TEST_CASE("each loader's words for an absent library are told from those for a broken one") {
  const auto is_absent = [](const char* words) { return loader_found_nothing("libx.so", words); };
  // glibc
  CHECK(is_absent("libx.so: cannot open shared object file: No such file or directory"));
  CHECK(!is_absent("liby.so: cannot open shared object file: No such file or directory"));
  CHECK(!is_absent("liblibx.so: cannot open shared object file: No such file or directory"));
  CHECK(!is_absent("/usr/lib/libx.so: invalid ELF header"));
  // musl
  CHECK(is_absent("Error loading shared library libx.so: No such file or directory"));
  CHECK(!is_absent(
      "Error loading shared library liby.so: No such file or directory (needed by /lib/libx.so)"));
  // dyld
  CHECK(is_absent(
      "dlopen(libx.so, 0x0006): tried: 'libx.so' (no such file), '/usr/lib/libx.so' (no such file, "
      "not in dyld cache)"));
  CHECK(!is_absent(
      "dlopen(libx.so, 0x0006): tried: 'libx.so' (no such file), '/usr/local/lib/libx.so' (mach-o "
      "file, but is an incompatible architecture (have 'x86_64', need 'arm64'))"));
  CHECK(!is_absent(
      "dlopen(libx.so, 0x0006): Library not loaded: @rpath/liby.dylib\n  Referenced from: "
      "/usr/local/lib/libx.so\n  Reason: tried: '/usr/lib/liby.dylib' (no such file)"));
}

}  // namespace
}  // namespace npu
