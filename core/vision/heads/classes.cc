// A classifier: one score for each class.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "ir/ops/reduce.h"
#include "vision/heads/heads.h"

namespace npu::vision {
namespace {

bool is_named_as_scores(const std::string& name) {
  return std::ranges::any_of(std::array{"logit", "prob", "class"},
                             [&](const char* word) { return name.starts_with(word); });
}

// A last layer may as well give a box, landmarks, an angle or an embedding.
bool holds_classes(const Evidence& model, size_t output) {
  const int64_t length = vector_length(model.shape(output));
  if (length == 0 || is_ranking(model, output)) return false;
  const Ending ending = model.ending(output);
  const int64_t labels = parse_integer(model.stated.get("labels").value_or("")).value_or(0);
  if (model.states_task() || (labels > 0 && std::abs(labels - length) <= 1)) return true;
  if (ending == Ending::kSoftmax || ending == Ending::kLogSoftmax) return true;
  if (is_marked_as_embedding(model, output)) return false;
  // Coordinates come in pairs.
  if (ending == Ending::kSigmoid && length % 2 == 1) return true;
  // The counts of ImageNet, and of MNIST and CIFAR.
  if (length == 1000 || length == 1001) return true;
  return (length == 10 || length == 100 || is_named_as_scores(model.outputs[output].name)) &&
         !is_embedding(model, output);
}

}  // namespace

int64_t vector_length(const ir::Shape& shape) {
  const ir::Shape sample = shape.rank() > 1 ? shape.slice(1, shape.rank()) : shape;
  const bool is_vector = sample.is_fixed() && std::ranges::count(sample, 1) >= sample.rank() - 1;
  return is_vector ? sample.elements() : 0;
}

bool is_ranking(const Evidence& model, size_t output) {
  if (model.probe == nullptr) return false;
  const ir::Node* last =
      model.probe->writer(model.probe->origin(model.probe->graph().outputs[output]));
  return model.outputs[output].type == ir::Type::kS64 || model.ending(output) == Ending::kArgMax ||
         (last != nullptr && last->op == &ir::kTopK);
}

void explain_activation(const Evidence& model, size_t output, bool is_lone, Facts& found) {
  const Ending ending = model.ending(output);
  if (is_probability(ending)) found.add("activation", "none", kStructure);
  if (ending == Ending::kLinear || ending == Ending::kLogSoftmax || ending == Ending::kPooled) {
    found.add("activation", is_lone ? "sigmoid" : "softmax", kStructure);
  }
}

bool recognize_classes(const Evidence& model, Facts& found) {
  // The scores may come with the features that they were worked out from.
  std::optional<size_t> scores;
  for (size_t output = 0; output < model.outputs.size(); ++output) {
    if (model.outputs.size() > 1 && is_embedding(model, output)) continue;
    if (scores || !holds_classes(model, output)) return false;
    scores = output;
  }
  if (!scores) return false;
  const int64_t length = vector_length(model.shape(*scores));
  found.add("task", "classify", kStructure);
  found.add("classes", cat(length), kStructure);
  if (model.outputs.size() > 1) found.add("scores", model.outputs[*scores].name, kStructure);
  explain_activation(model, *scores, length == 1, found);
  return model.outputs.size() == 1 || length > 1;
}

Prediction decode_classes(const Decoding& decoding) {
  const Output* output = decoding.named_scores();
  if (output == nullptr && decoding.outputs.size() != 1) {
    decoding.refuse("one output, or the one that the option \"scores\" names");
  }
  if (output == nullptr) output = decoding.outputs.data();
  const int64_t classes = output->elements();
  const Activation activation = require_activation(
      decoding.activation, *output, classes == 1 ? Activation::kSigmoid : Activation::kSoftmax);
  return {Task::kClassify, classes, rank_classes(*output, decoding.k, activation)};
}

std::vector<Result> rank_classes(const Output& output, int64_t k, Activation activation) {
  const int64_t classes = output.elements();
  if (classes == 0 || std::ranges::count(output.shape, 1) < output.shape.rank() - 1) {
    fail(ErrorKind::kInvalidInput, "the output ", quote(output.name), " is ", output,
         ", and top-k takes one row of scores; of a batch, the option \"sample\" chooses one");
  }
  std::vector<float> scores = output.reals();
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) {
    fail(ErrorKind::kInvalidInput, "the output ", quote(output.name), " holds NaN");
  }

  // Ranked before the activation, which may round unlike scores to the same one.
  std::vector<int32_t> order(classes);
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + std::min(k, classes);
  std::partial_sort(order.begin(), end, order.end(), [&](int32_t a, int32_t b) {
    return scores[a] != scores[b] ? scores[a] > scores[b] : a < b;
  });
  activate(scores, classes == 1 ? require_activation(activation, output, Activation::kSigmoid)
                                : settle_activation(activation, output, Activation::kSoftmax));

  std::vector<Result> results;
  for (auto index = order.begin(); index != end; ++index)
    results.push_back({*index, scores[*index]});
  return results;
}

}  // namespace npu::vision
