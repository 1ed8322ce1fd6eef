#include <cstdlib>
#include <fstream>

#include "base/file.h"
#include "formats/onnx/operators.h"
#include "formats/tflite/importer.h"
#include "support.h"

namespace npu::test {
namespace {

// The page ends with the table. With NPU_UPDATE_DOCS set, this rewrites it.
void check_page(std::string_view name, const std::string& table) {
  const std::string path = cat(NPU_SOURCE_DIR "/docs/", name);
  const Buffer bytes = read_file(path);
  const std::string page(bytes.data<char>(), bytes.size());
  const std::string wanted = page.substr(0, page.find("| Operator |")) + table;
  if (std::getenv("NPU_UPDATE_DOCS") != nullptr) std::ofstream(path) << wanted;
  CHECK_MESSAGE(page == wanted, "run NPU_UPDATE_DOCS=1 build/tests/core/core_tests -tc='docs/*'");
}

TEST_CASE("docs/tflite.md has the importer's table") {
  check_page("tflite.md", tflite::operator_table());
}

TEST_CASE("docs/onnx.md has the importer's table") {
  check_page("onnx.md", onnx::operator_table());
}

}  // namespace
}  // namespace npu::test
