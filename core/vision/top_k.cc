#include "vision/top_k.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace npu::vision {

std::vector<Result> top_k(const Output& output, Labels labels, int64_t k, Options options) {
  const Activation activation = take_activation(options);
  options.finish();
  const int64_t classes = output.elements();
  if (classes == 0 || std::ranges::count(output.shape, 1) < output.shape.rank() - 1) {
    fail(ErrorKind::kInvalidInput, "the output ", quote(output.name), " is ", output,
         ", and top-k takes one row of scores");
  }
  const ClassNames names(labels, classes);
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
  activate(scores, classes, activation, classes == 1 ? Activation::kSigmoid : Activation::kSoftmax);

  std::vector<Result> results;
  for (auto index = order.begin(); index != end; ++index) {
    results.push_back({.index = *index, .score = scores[*index], .label = names.of(*index)});
  }
  return results;
}

}  // namespace npu::vision
