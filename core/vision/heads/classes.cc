// A classifier: one score for each class.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/ops/reduce.h"
#include "vision/heads/heads.h"

namespace npu::vision {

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

bool recognize_classes(const Evidence& model, Facts& found) {
  if (model.outputs.size() != 1) return false;
  const int64_t length = vector_length(model.shape(0));
  if (length == 0 || is_ranking(model, 0)) return false;
  const Ending ending = model.ending(0);
  const int64_t labels = parse_integer(model.stated.get("labels").value_or("")).value_or(0);
  const bool is_named = model.states_task() || (labels > 0 && std::abs(labels - length) <= 1) ||
                        model.outputs[0].name.find("logit") == 0;
  const bool has_scores = ending == Ending::kSoftmax || ending == Ending::kSigmoid;
  found.add("task", "classify", kStructure);
  found.add("classes", cat(length), kStructure);
  if (has_scores) found.add("activation", "none", kStructure);
  if (ending == Ending::kLinear || ending == Ending::kPooled)
    found.add("activation", length == 1 ? "sigmoid" : "softmax", kStructure);
  if (is_named || has_scores) return true;
  if (is_marked_as_embedding(model, 0)) return false;
  if (length == 1000 || length == 1001) return true;
  // A longer one may as well be an embedding, or landmarks.
  return length < (ending == Ending::kLinear ? 128 : 64);
}

Prediction decode_classes(const Decoding& decoding) {
  const Output* output = decoding.named_scores();
  if (output == nullptr && decoding.outputs.size() != 1) {
    decoding.refuse("one output, or the one that the option \"scores\" names");
  }
  if (output == nullptr) output = decoding.outputs.data();
  return {Task::kClassify, output->elements(),
          rank_classes(*output, decoding.k, decoding.activation)};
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
  activate(scores,
           settle(activation, scores, classes == 1 ? Activation::kSigmoid : Activation::kSoftmax));

  std::vector<Result> results;
  for (auto index = order.begin(); index != end; ++index)
    results.push_back({*index, scores[*index]});
  return results;
}

}  // namespace npu::vision
