// A feature extractor: one vector for the picture. A transformer may also give one for each patch.

#include <algorithm>

#include "vision/heads/heads.h"

namespace npu::vision {
namespace {

template <class Outputs>
std::optional<size_t> find_lone_vector(const Outputs& outputs) {
  const auto is_vector = [](const ir::Value& output) { return vector_length(output.shape) > 0; };
  if (std::ranges::count_if(outputs, is_vector) != 1) return std::nullopt;
  return std::ranges::find_if(outputs, is_vector) - outputs.begin();
}

}  // namespace

bool recognize_embedding(const Evidence& model, Facts& found) {
  const auto output = find_lone_vector(model.outputs);
  if (model.probe == nullptr || !output) return false;
  const std::string& name = model.outputs[*output].name;
  const int64_t length = vector_length(model.shape(*output));
  found.add("task", "embed", kStructure);
  found.add("length", cat(length), kStructure);
  for (const char* word : {"embed", "Embed", "feature", "pooler_output"}) {
    if (name.find(word) != std::string::npos) return true;
  }
  // Pooled or normalized features. What a last linear layer gives might be logits.
  const Ending ending = model.ending(*output);
  return model.outputs.size() == 1 && length >= 64 &&
         (ending == Ending::kPooled || ending == Ending::kOther);
}

Prediction decode_embedding(const Decoding& decoding) {
  const auto output = find_lone_vector(decoding.outputs);
  if (!output) decoding.refuse("outputs of which one is a vector");
  return {.task = Task::kEmbed, .embedding = decoding.outputs[*output].reals()};
}

}  // namespace npu::vision
