// A feature extractor: one vector for the picture. A transformer may also give one for each patch.

#include <algorithm>

#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/pool.h"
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

// SqueezeNet pools a layer that narrows its features down to the classes. A feature extractor's
// last layer keeps their number or raises it, to a multiple of 8.
bool pools_narrowing_layer(const Probe& probe, ir::ValueId id, int64_t length) {
  bool pools = false;
  for (int depth = 0; depth < 16; ++depth) {
    const ir::Node* node = probe.writer(probe.origin(id));
    if (node == nullptr) return false;
    id = node->input(0);
    if (is_learned(*node)) {
      const ir::Shape& before = probe.value(id).shape;
      const ir::Shape& after = probe.value(node->outputs[0]).shape;
      return pools && std::min(before.rank(), after.rank()) > 0 && after[-1] == length &&
             (before[-1] > length || length % 8 != 0);
    }
    pools = pools || is_one_of(*node, {&ir::kPool, &ir::kReduce});
    const bool is_affine =
        node->op == &ir::kBinary && probe.trace(node->input(1), 0).ending == Ending::kConstant;
    if (!is_affine && !is_one_of(*node, {&ir::kPool, &ir::kReduce, &ir::kUnary, &ir::kTranspose,
                                         &ir::kConcatenate})) {
      return false;
    }
  }
  return false;
}

}  // namespace

bool is_marked_as_embedding(const Evidence& model, size_t output) {
  if (model.probe == nullptr) return false;
  for (const char* word : {"embed", "Embed", "feature", "pooler_output"}) {
    if (model.outputs[output].name.find(word) != std::string::npos) return true;
  }
  return is_normalized(*model.probe, model.probe->graph().outputs[output]);
}

bool is_embedding(const Evidence& model, size_t output) {
  if (model.probe == nullptr || is_ranking(model, output)) return false;
  if (is_marked_as_embedding(model, output)) return true;
  // What a last linear layer gives might be logits.
  const Element last = model.trace(output, 0);
  const int64_t length = vector_length(model.shape(output));
  return length >= 64 && (last.ending == Ending::kPooled || last.ending == Ending::kOther) &&
         last.summed == Ending::kUnknown &&
         !pools_narrowing_layer(*model.probe, model.probe->graph().outputs[output], length);
}

bool recognize_embedding(const Evidence& model, Facts& found) {
  const auto output = find_lone_vector(model.outputs);
  if (!output || !is_embedding(model, *output)) return false;
  found.add("task", "embed", kStructure);
  found.add("length", cat(vector_length(model.shape(*output))), kStructure);
  return model.outputs.size() == 1 || is_marked_as_embedding(model, *output);
}

Prediction decode_embedding(const Decoding& decoding) {
  const auto output = find_lone_vector(decoding.outputs);
  if (!output) {
    decoding.refuse(R"(outputs of which one is a vector; the load option "outputs" can choose it)");
  }
  return {.task = Task::kEmbed, .embedding = decoding.outputs[*output].reals()};
}

}  // namespace npu::vision
