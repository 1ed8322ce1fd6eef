#include "vision/output.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "ir/real.h"

namespace npu::vision {
namespace {

template <class Stored>
Stored load(const std::byte* bytes, int64_t place) {
  Stored stored;
  std::memcpy(&stored, bytes + place * sizeof stored, sizeof stored);
  return stored;
}

// A converter spreads an output's range over its 8 bits, though it may round that up to a power of
// two and centre it on zero.
Activation activation_by_range(const Output& output, Activation for_logits) {
  if (!ir::is_8_bit_integer(output.type) || output.holds_integers) return Activation::kAuto;
  const ir::IntegerRange range = ir::integer_range(output.type);
  const float least = static_cast<float>(range.min - output.zero_point()) * output.scale();
  const float most = static_cast<float>(range.max - output.zero_point()) * output.scale();
  if (std::max(-least, most) < 1.05F) return Activation::kNone;
  return std::max(-least, most) > 2.1F ? for_logits : Activation::kAuto;
}

}  // namespace

Output::Output(const ir::Value& descriptor, const void* data, int64_t size,
               const std::optional<ir::Typespec>& spec)
    : ir::Value(descriptor), bytes(static_cast<const std::byte*>(data)) {
  const auto refuse = [&] {
    fail(ErrorKind::kInvalidInput, "the output ", quote(name), " is ", descriptor, ", got ",
         spec ? to_text(*spec) + " in " : "", size, " bytes");
  };
  if (!ir::has_real_values(type) || ir::bit_width(type) < 8) {
    fail(ErrorKind::kUnsupported, "the output ", quote(name), " is ", descriptor,
         ", and scores are numbers of 8 bits or more");
  }
  blaming(ErrorKind::kInvalidArgument, [&] { ir::check_size(shape); });
  if (spec) {
    // A job with the option "quantize" gives real values.
    if (spec->type != type && !ir::is_float(spec->type)) refuse();
    type = spec->type;
    shape = spec->shape;
  } else if (!shape.has_rank()) {
    shape = {size / ir::byte_width(type)};
  } else if (!shape.is_fixed()) {
    if (std::ranges::count(shape, ir::kDynamic) > 1) shape[0] = ir::merge(shape[0], 1);
    const auto axis = static_cast<int>(std::ranges::find(shape, ir::kDynamic) - shape.begin());
    shape[axis] = 1;
    shape[axis] = size / std::max<int64_t>(byte_size(), 1);
  }
  blaming(ErrorKind::kInvalidInput, [&] { ir::check_size(shape); });
  if (!shape.is_fixed() || byte_size() != size) refuse();
  if (!ir::is_integer(type)) quantization = {};
  if (quantization.is_per_axis()) {
    blaming(ErrorKind::kInvalidArgument, [&] { ir::check_value(*this); });
  } else if (!(scale() > 0) || std::isinf(scale())) {
    fail(ErrorKind::kInvalidArgument, "the output ", quote(name), " has the scale ", scale());
  }
  holds_integers = ir::is_integer(type) && scale() == 1 && zero_point() == 0;
  using enum ir::Type;
  if (!quantization.is_per_axis() && ir::is_one_of(type, {kU8, kS8, kS16, kF16, kF32})) return;
  converted_ = std::make_shared<std::vector<float>>(reals());
  bytes = reinterpret_cast<const std::byte*>(converted_->data());
  type = kF32;
  quantization = {};
}

void Output::choose_sample(int64_t index) {
  if (shape.rank() == 0 || index >= shape[0]) {
    fail(ErrorKind::kInvalidInput, "the output ", quote(name), " is ", *this, ", with no sample ",
         index);
  }
  shape[0] = 1;
  bytes += index * byte_size();
}

const float* Output::reals(int64_t first, int64_t count, std::vector<float>& room) const {
  const std::byte* start = bytes + first * ir::byte_width(type);
  if (type == ir::Type::kF32 && reinterpret_cast<uintptr_t>(start) % alignof(float) == 0) {
    return reinterpret_cast<const float*>(start);
  }
  room.resize(count);
  ir::to_real({type, {count}}, quantization, start, 0, count, room.data());
  return room.data();
}

std::vector<float> Output::reals() const {
  std::vector<float> result(elements());
  ir::to_real(*this, quantization, bytes, 0, elements(), result.data());
  return result;
}

float Output::at(int64_t place) const {
  if (type == ir::Type::kF32) return load<float>(bytes, place);
  if (type == ir::Type::kF16) return ir::decode_float(type, load<uint16_t>(bytes, place));
  const int64_t stored = type == ir::Type::kU8   ? load<uint8_t>(bytes, place)
                         : type == ir::Type::kS8 ? load<int8_t>(bytes, place)
                                                 : load<int16_t>(bytes, place);
  return static_cast<float>(stored - zero_point()) * scale();
}

Activation require_activation(Activation activation, const Output& output, Activation for_logits) {
  if (activation == Activation::kAuto) activation = activation_by_range(output, for_logits);
  if (activation != Activation::kAuto) return activation;
  fail(ErrorKind::kUnsupported, "whether the scores in ", quote(output.name), " are logits is not ",
       "known; give the option \"activation\" (", kActivations[static_cast<int>(for_logits)],
       " if they are, and otherwise none); got ", output);
}

Activation settle_activation(Activation activation, const Output& output, Activation for_logits) {
  if (activation != Activation::kAuto) return activation;
  const std::vector<float> scores = output.reals();
  // Quantized probabilities can stray a little.
  const auto is_logit = [](float score) { return score < -0.01F || score > 1.01F; };
  const bool has_logits = std::ranges::any_of(scores, is_logit);
  // A descriptor that was written by hand may have a far wider range than its probabilities need.
  if (!has_logits && std::abs(std::reduce(scores.begin(), scores.end()) - 1) < 0.01F)
    return Activation::kNone;
  activation = activation_by_range(output, for_logits);
  if (activation != Activation::kAuto) return activation;
  return has_logits ? for_logits : Activation::kNone;
}

void activate(std::span<float> scores, Activation activation) {
  if (activation == Activation::kSigmoid) std::ranges::transform(scores, scores.begin(), sigmoid);
  if (activation != Activation::kSoftmax) return;
  const float largest = std::ranges::max(scores);
  double total = 0;
  for (float& score : scores) {
    score = score == largest ? 1 : std::exp(score - largest);
    total += score;
  }
  for (float& score : scores) score = static_cast<float>(score / total);
}

float sigmoid(float logit) { return 1 / (1 + std::exp(-logit)); }

}  // namespace npu::vision
