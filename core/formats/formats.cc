#include "formats/formats.h"

#include <string_view>

#include "formats/tflite/importer.h"

namespace npu::formats {
namespace {

struct Lookalike {
  std::string_view start;
  const char* description;
};

// What people pass by mistake.
constexpr Lookalike kLookalikes[] = {
    {"version https://git-lfs", "a Git LFS pointer, not the model itself; run `git lfs pull`"},
    {"PK\x03\x04", "a zip archive (such as .keras, .pt or .task), not a TFLite model"},
    {"\x1f\x8b", "a gzip archive, not a TFLite model; unpack it first"},
    {"\x89HDF", "an HDF5 file, not a TFLite model"},
    {"<!DOCTYPE", "a web page, not a TFLite model; download the raw file"},
    {"<!doctype", "a web page, not a TFLite model; download the raw file"},
    {"\xff\xd8\xff", "a JPEG image, not a TFLite model"},
    {"\x89PNG", "a PNG image, not a TFLite model"},
};

}  // namespace

ir::Model import_model(const Buffer& bytes, const Request& request) {
  if (tflite::has_magic(bytes.bytes()))
    return tflite::import_model(bytes.bytes(), request.signature);

  require(bytes.size() > 0, "it is empty");
  const std::string_view text(bytes.data<char>(), bytes.size());
  for (const auto& [start, description] : kLookalikes) {
    require(!text.starts_with(start), "it is ", description);
  }
  require(bytes.size() >= 8, "it is truncated or not a model: it has only ",
          counted(bytes.size(), "byte"));
  fail(ErrorKind::kInvalidModel, "it is not a TFLite model: its ", bytes.size(),
       " bytes lack the identifier \"TFL3\"");
}

}  // namespace npu::formats
