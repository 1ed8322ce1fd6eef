#include "vision/output.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "ir/real.h"
#include "vision/choice.h"

namespace npu::vision {

Output::Output(const ir::Value& descriptor, const runtime::HostTensor& tensor)
    : ir::Value(descriptor), bytes(static_cast<const std::byte*>(tensor.data)) {
  const auto refuse = [&] {
    fail(ErrorKind::kInvalidInput, "the output ", quote(name), " is ", descriptor, ", got ",
         tensor.spec ? to_text(*tensor.spec) + " in " : "", tensor.size, " bytes");
  };
  if (!ir::has_real_values(type) || ir::bit_width(type) < 8) {
    fail(ErrorKind::kUnsupported, "the output ", quote(name), " is ", descriptor,
         ", and scores are numbers of 8 bits or more");
  }
  blaming(ErrorKind::kInvalidArgument, [&] { ir::check_size(shape); });
  if (tensor.spec) {
    // A job with the option "quantize" gives real values.
    if (tensor.spec->type != type && !ir::is_float(tensor.spec->type)) refuse();
    type = tensor.spec->type;
    shape = tensor.spec->shape;
  } else if (!shape.has_rank()) {
    shape = {tensor.size / ir::byte_width(type)};
  } else if (!shape.is_fixed()) {
    if (std::ranges::count(shape, ir::kDynamic) > 1) shape[0] = ir::merge(shape[0], 1);
    const auto axis = static_cast<int>(std::ranges::find(shape, ir::kDynamic) - shape.begin());
    shape[axis] = 1;
    shape[axis] = tensor.size / std::max<int64_t>(byte_size(), 1);
  }
  blaming(ErrorKind::kInvalidInput, [&] { ir::check_size(shape); });
  if (!shape.is_fixed() || byte_size() != tensor.size) refuse();
  if (!ir::is_integer(type)) quantization = {};
  if (quantization.is_per_axis()) {
    blaming(ErrorKind::kInvalidArgument, [&] { ir::check_value(*this); });
  } else if (!(scale() > 0) || std::isinf(scale())) {
    fail(ErrorKind::kInvalidArgument, "the output ", quote(name), " has the scale ", scale());
  }
}

std::vector<float> Output::reals_at(std::span<const int64_t> places) const {
  const int64_t width = ir::byte_width(type);
  std::vector<std::byte> picked(places.size() * width);
  const auto pick = [&](auto size) {
    std::byte* to = picked.data();
    for (const int64_t place : places) {
      std::memcpy(to, bytes + place * size, size);
      to += size;
    }
  };
  // A size that the compiler knows saves a call for each element.
  width == 4   ? pick(std::integral_constant<int, 4>())
  : width == 2 ? pick(std::integral_constant<int, 2>())
               : pick(width);
  std::vector<float> result(places.size());
  ir::to_real({type, {std::ssize(places)}}, quantization, picked.data(), 0, std::ssize(places),
              result.data());
  return result;
}

std::vector<float> Output::reals() const {
  std::vector<float> result(elements());
  ir::to_real(*this, quantization, bytes, 0, elements(), result.data());
  return result;
}

Activation take_activation(Options& options) {
  return take_choice<Activation>(options, "activation", {"auto", "none", "softmax", "sigmoid"})
      .value_or(Activation::kAuto);
}

void activate(std::vector<float>& scores, int64_t length, Activation activation,
              Activation for_logits) {
  if (activation == Activation::kAuto) {
    // Quantized probabilities can stray a little.
    const auto is_logit = [](float score) { return score < -0.01F || score > 1.01F; };
    activation = std::ranges::any_of(scores, is_logit) ? for_logits : Activation::kNone;
  }
  if (activation == Activation::kSigmoid) {
    for (float& score : scores) score = 1 / (1 + std::exp(-score));
  }
  if (activation != Activation::kSoftmax) return;
  for (int64_t start = 0; start < std::ssize(scores); start += length) {
    const std::span row(&scores[start], length);
    const float largest = *std::ranges::max_element(row);
    double total = 0;
    for (float& score : row) {
      score = score == largest ? 1 : std::exp(score - largest);
      total += score;
    }
    for (float& score : row) score = static_cast<float>(score / total);
  }
}

}  // namespace npu::vision
