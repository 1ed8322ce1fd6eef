#include <cstdlib>
#include <fstream>

#include "base/file.h"
#include "formats/tflite/importer.h"
#include "support.h"

namespace npu::test {
namespace {

// The page ends with the table. With NPU_UPDATE_DOCS set, this rewrites it.
TEST_CASE("docs/operators.md has the importer's table") {
  const std::string path = NPU_SOURCE_DIR "/docs/operators.md";
  const Buffer bytes = read_file(path);
  const std::string page(bytes.data<char>(), bytes.size());
  const std::string wanted = page.substr(0, page.find("| Operator |")) + tflite::operator_table();
  if (std::getenv("NPU_UPDATE_DOCS") != nullptr) std::ofstream(path) << wanted;
  CHECK_MESSAGE(page == wanted, "run NPU_UPDATE_DOCS=1 build/tests/core/core_tests -tc='docs/*'");
}

}  // namespace
}  // namespace npu::test
