// A feature extractor: one vector for the picture. A transformer may also give one for each patch.

#include <algorithm>

#include "ir/ops/elementwise.h"
#include "ir/ops/normalize.h"
#include "ir/ops/reduce.h"
#include "vision/heads/heads.h"

namespace npu::vision {
namespace {

template <class Outputs>
std::optional<size_t> find_lone_vector(const Outputs& outputs) {
  const auto is_vector = [](const ir::Value& output) { return vector_length(output.shape) > 0; };
  if (std::ranges::count_if(outputs, is_vector) != 1) return std::nullopt;
  return std::ranges::find_if(outputs, is_vector) - outputs.begin();
}

// Whether a value is a vector's length or its inverse, perhaps clamped and broadcast.
bool is_norm(const Probe& probe, ir::ValueId id) {
  for (int depth = 0; depth < 6 && id != ir::kAbsent; ++depth) {
    const ir::Node* node = probe.writer(id);
    if (node == nullptr || is_learned(*node)) return false;
    using enum ir::UnaryFunction;
    const auto* unary = std::any_cast<ir::Unary>(&node->attributes);
    if (unary != nullptr && (unary->function == kSqrt || unary->function == kRsqrt)) return true;
    id = node->input(0);
  }
  return false;
}

bool is_normalized(const Probe& probe, ir::ValueId id) {
  const ir::Node* node = probe.writer(probe.origin(id));
  if (node == nullptr || node->op == &ir::kL2Normalize) return node != nullptr;
  return node->op == &ir::kBinary && is_norm(probe, node->input(1));
}

}  // namespace

bool is_marked_as_embedding(const Evidence& model, size_t output) {
  if (model.probe == nullptr) return false;
  for (const char* word : {"embed", "Embed", "feature", "pooler_output"}) {
    if (model.outputs[output].name.find(word) != std::string::npos) return true;
  }
  return is_normalized(*model.probe, model.probe->graph().outputs[output]);
}

bool recognize_embedding(const Evidence& model, Facts& found) {
  const auto output = find_lone_vector(model.outputs);
  if (model.probe == nullptr || !output || is_ranking(model, *output)) return false;
  const int64_t length = vector_length(model.shape(*output));
  found.add("task", "embed", kStructure);
  found.add("length", cat(length), kStructure);
  if (is_marked_as_embedding(model, *output)) return true;
  // Pooled or activated features. What a last linear layer gives might be logits.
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
