#include "fixtures.h"

#include "base/file.h"

namespace npu::fuzz {

std::string_view pick_fixture(Dice& dice) {
  static const std::vector<std::string> models = [] {
    std::vector<std::string> contents;
    for (const char* path :
         {"tests/data/add.tflite", "tests/data/accumulator.tflite", "tests/data/signatures.tflite",
          "tests/data/state_pair.tflite", "tests/data/endless_state.tflite",
          "tests/data/unsupported.tflite", "tests/noe/double.onnx", "examples/digits.tflite"}) {
      const Buffer bytes = read_file(std::string(NPU_SOURCE_DIR "/") + path);
      contents.emplace_back(bytes.data<char>(), bytes.size());
    }
    return contents;
  }();
  return dice.pick(models);
}

}  // namespace npu::fuzz
