#include "fixtures.h"

#include "base/file.h"

namespace npu::fuzz {
namespace {

std::vector<std::string> read_all(std::initializer_list<const char*> paths) {
  std::vector<std::string> contents;
  for (const char* path : paths) {
    const Buffer bytes = read_file(std::string(NPU_SOURCE_DIR "/") + path);
    contents.emplace_back(bytes.data<char>(), bytes.size());
  }
  return contents;
}

}  // namespace

std::string_view pick_fixture(Dice& dice) {
  static const std::vector<std::string> models = read_all(
      {"tests/data/add.tflite", "tests/data/accumulator.tflite", "tests/data/signatures.tflite",
       "tests/data/state_pair.tflite", "tests/data/endless_state.tflite",
       "tests/data/unsupported.tflite", "tests/noe/double.onnx", "examples/digits.tflite"});
  return dice.pick(models);
}

std::string_view pick_decoder(Dice& dice) {
  static const std::vector<std::string> models =
      read_all({"tests/data/decoder.onnx", "tests/data/decoder_with_encoder.onnx"});
  return dice.pick(models);
}

}  // namespace npu::fuzz
