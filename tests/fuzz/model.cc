// A .tflite or .onnx file, from its bytes through to a run.

#include "exercise.h"
#include "targets.h"

namespace npu::fuzz {

void run_model(std::string_view model) {
  Dice dice = Dice::hashed_from(model);
  load_and_exercise(model, load_options(), dice);
}

}  // namespace npu::fuzz
