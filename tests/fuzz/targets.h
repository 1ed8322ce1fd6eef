#pragma once

#include <string>
#include <string_view>

#include "dice.h"

namespace npu::fuzz {

// Each runs one case.
void run_model(std::string_view model);
void run_nir(std::string_view document);
void run_builder(std::string_view script);
void run_worker(std::string_view script);
void run_calls(std::string_view script);
void run_labels(std::string_view file);

// Each makes a change that keeps the file well formed, at times with a part of `donor`. It returns
// false if it cannot read the file.
bool mutate_tflite(std::string& model, std::string_view donor, Dice& dice);
bool mutate_onnx(std::string& model, std::string_view donor, Dice& dice);
bool mutate_nir(std::string& document, std::string_view donor, Dice& dice);

}  // namespace npu::fuzz
