#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/onnx/node_reader.h"

namespace npu::onnx {

template <class Meaning>
using Choices = std::initializer_list<std::pair<std::string_view, Meaning>>;

// Returns what the text of an attribute stands for. Any other text is an invalid model.
template <class Meaning>
Meaning meaning_of(std::string_view name, std::string_view text, Choices<Meaning> choices) {
  std::vector<std::string> texts;
  for (const auto& choice : choices) {
    if (choice.first == text) return choice.second;
    texts.emplace_back(choice.first);
  }
  fail(ErrorKind::kInvalidModel, "its ", name, " is ", quote(text), ", not one of ", join(texts));
}

// The first choice is the default.
template <class Meaning>
Meaning read_choice(const NodeReader& reader, std::string_view name, Choices<Meaning> choices) {
  return meaning_of(name, reader.get_text(name, choices.begin()->first), choices);
}

}  // namespace npu::onnx
