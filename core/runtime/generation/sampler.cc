#include "runtime/generation/sampler.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace npu::runtime {

Sampler::Sampler(Options& options) {
  const std::optional<double> temperature = options.take_real("temperature");
  const std::optional<int64_t> top_k = options.take_integer("top_k", 1, INT64_MAX);
  const std::optional<double> top_p = options.take_real("top_p");
  keys_.seed = options.take_integer("seed", 0, INT64_MAX);
  temperature_ = temperature.value_or(top_k || top_p ? 1 : 0);
  top_k_ = top_k.value_or(top_k_);
  top_p_ = top_p.value_or(top_p_);
  if (!(temperature_ >= 0 && std::isfinite(temperature_)))
    options.reject("temperature", "a number from 0 up", cat(temperature_));
  if (!(top_p_ > 0 && top_p_ <= 1))
    options.reject("top_p", "a number above 0, up to 1", cat(top_p_));
}

int64_t Sampler::choose(std::span<const float> logits) {
  int64_t best = 0;
  float largest = -INFINITY;
  for (int64_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] <= largest) [[likely]]
      continue;
    if (std::isnan(logits[token]))
      fail(ErrorKind::kInvalidModel, "the logit of token ", token, " is NaN");
    largest = logits[best = token];
  }
  if (temperature_ == 0 || std::isinf(largest)) return best;

  // Tokens below this would not add up to a double's last digit.
  constexpr double kLeastExponent = -50;
  candidates_.clear();
  for (int64_t token = 0; token < std::ssize(logits); ++token) {
    const double exponent = (double{logits[token]} - largest) / temperature_;
    if (exponent > kLeastExponent) candidates_.emplace_back(exponent, token);
  }
  // Ties go to the lower id, so that the order does not depend on the standard library.
  const auto is_likelier = [](const auto& a, const auto& b) {
    return a.first != b.first ? a.first > b.first : a.second < b.second;
  };
  if (top_k_ < std::ssize(candidates_)) {
    std::ranges::partial_sort(candidates_, candidates_.begin() + top_k_, is_likelier);
    candidates_.resize(top_k_);
  }
  double total = 0;
  for (auto& [weight, token] : candidates_) total += weight = std::exp(weight);
  if (top_p_ < 1) {
    // Those that could not reach 1 - p even together need no sorting.
    const double least = (1 - top_p_) * total / static_cast<double>(candidates_.size());
    std::erase_if(candidates_, [&](const auto& candidate) {
      return candidate.first < least && candidate.second != best;
    });
    std::ranges::sort(candidates_, is_likelier);
    const double wanted = std::exchange(total, 0) * top_p_;
    size_t kept = 0;
    while (kept < candidates_.size() && total < wanted) total += candidates_[kept++].first;
    candidates_.resize(std::max<size_t>(kept, 1));
  }
  double left = static_cast<double>(keys_.take() >> 11) * 0x1p-53 * total;
  for (const auto& [weight, token] : candidates_) {
    if ((left -= weight) < 0) return token;
  }
  return best;
}

}  // namespace npu::runtime
