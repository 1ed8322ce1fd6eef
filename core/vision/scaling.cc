#include "vision/scaling.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"

namespace npu::vision {
namespace {

struct NamedScaling {
  // For red, green and blue.
  std::array<float, 3> mean;
  std::array<float, 3> deviation;
  bool is_bgr = false;
};

constexpr const char* kScalingNames[] = {"0..1", "-1..1", "0..255", "imagenet", "caffe"};
constexpr NamedScaling kScalings[] = {
    {{0, 0, 0}, {255, 255, 255}},
    {{127.5F, 127.5F, 127.5F}, {127.5F, 127.5F, 127.5F}},
    {{0, 0, 0}, {1, 1, 1}},
    {{123.675F, 116.28F, 103.53F}, {58.395F, 57.12F, 57.375F}},
    {{123.68F, 116.779F, 103.939F}, {1, 1, 1}, true},
};
constexpr const char* kOrders[] = {"rgb", "bgr"};

bool is_uniform(std::span<const float> numbers) {
  return std::ranges::count(numbers, numbers.front()) == std::ssize(numbers);
}

std::vector<float> per_channel(const Options& options, const char* key,
                               const std::optional<std::string>& text, size_t channels,
                               float usual) {
  std::vector<float> numbers = text ? metadata::read_numbers(*text) : std::vector{usual};
  if (numbers.size() != 1 && numbers.size() != channels) {
    options.reject(key, channels == 1 ? "a number" : "a number, or one for each of 3 channels",
                   text.value_or(""));
  }
  numbers.resize(channels, numbers.front());
  return numbers;
}

void check_units(const Scaling& scaling) {
  for (size_t channel = 0; channel < scaling.mean.size(); ++channel) {
    const float mean = scaling.mean[channel];
    const bool has_small_mean = mean > 0 && mean < 1;
    if (!has_small_mean && scaling.deviation[channel] >= 1) continue;
    fail(ErrorKind::kInvalidArgument, "mean and std are in levels from 0 to 255, got a ",
         has_small_mean ? "mean" : "std", " of ",
         has_small_mean ? mean : scaling.deviation[channel],
         "; multiply those that are meant for 0 to 1 by 255");
  }
}

// What a scaling makes of an integer input, in its worst channel.
struct Coverage {
  Coverage(const Scaling& scaling, const ir::Value& input) {
    const ir::IntegerRange range = ir::integer_range(input.type);
    const auto least = static_cast<double>(range.min);
    const auto most = static_cast<double>(range.max);
    for (size_t channel = 0; channel < scaling.mean.size(); ++channel) {
      const double step = 1 / (double{scaling.deviation[channel]} * input.scale());
      const double black = input.zero_point() - scaling.mean[channel] * step;
      const double white = black + 255 * step;
      steps = std::min(steps, white - black);
      clipped =
          std::max(clipped, 1 - (std::min(white, most) - std::max(black, least)) / (255 * step));
      shift = std::max({shift, std::abs(black - least), std::abs(white - most)});
    }
  }

  // From black to white.
  double steps = INFINITY;
  // The share of levels that fall outside the type.
  double clipped = 0;
  // How far black or white is from the type's end.
  double shift = 0;
};

}  // namespace

Scaling::Scaling(const ir::Value& input, int64_t channels, Settings& settings)
    : quantization(input.quantization) {
  const Facts& known = settings.known;
  auto name = settings.given.take("scaling");
  auto mean_text = settings.given.take("mean");
  auto deviation_text = settings.given.take("std");
  const bool is_given = name || mean_text || deviation_text;
  if (name && (mean_text || deviation_text)) {
    fail(ErrorKind::kInvalidArgument,
         R"(give the option "scaling", or "mean" and "std", not both)");
  }
  const bool is_as_stated = !name &&
                            metadata::read_numbers(mean_text.value_or("")) ==
                                metadata::read_numbers(known.get("mean").value_or("")) &&
                            metadata::read_numbers(deviation_text.value_or("")) ==
                                metadata::read_numbers(known.get("std").value_or(""));
  if (!is_given) {
    mean_text = known.get("mean");
    deviation_text = known.get("std");
    if (!mean_text && !deviation_text) name = known.get("scaling");
  }
  const NamedScaling* named =
      name ? &kScalings[settings.index_of("scaling", *name, kScalingNames)] : nullptr;
  if (is_given && named != nullptr && named->is_bgr) settings.known.remove("order");
  is_bgr = settings.take_choice<bool>("order", kOrders).value_or(named != nullptr && named->is_bgr);

  mean = per_channel(settings.given, "mean", mean_text, channels, 0);
  deviation = per_channel(settings.given, "std", deviation_text, channels, 1);
  if (named != nullptr && channels == 1 && !is_uniform(named->mean)) {
    fail(ErrorKind::kInvalidArgument, "the scaling ", quote(*name), " is for 3 channels, and ",
         quote(input.name), R"( has 1; give the options "mean" and "std")");
  }
  for (int64_t channel = 0; named != nullptr && channel < channels; ++channel) {
    mean[channel] = named->mean[is_bgr ? 2 - channel : channel];
    deviation[channel] = named->deviation[is_bgr ? 2 - channel : channel];
  }

  const bool is_known = named != nullptr || mean_text || deviation_text;
  if (ir::is_8_bit_integer(input.type)) {
    // A converter spreads the range that a model was trained on over all of an 8-bit type, so the
    // levels go in as they are, unless the model's own scaling plainly suits its quantization
    // better. What a model states is often meant for its float original alone.
    const Coverage coverage(*this, input);
    const bool suits = coverage.clipped < 0.1 && coverage.steps > 64;
    const bool may_differ =
        input.type == ir::Type::kS8 || !is_uniform(mean) || !is_uniform(deviation);
    truncates = !is_given && known.get("rounding") == "toward_zero" && coverage.shift < 1;
    if (truncates) return;
    if (is_given ? is_as_stated && !suits
                 : !(is_known && suits && may_differ && coverage.shift > 2)) {
      std::ranges::fill(mean, 0);
      std::ranges::fill(deviation, 1);
      quantization = ir::Quantization::per_tensor(1, input.type == ir::Type::kS8 ? -128 : 0);
      return;
    }
  } else if (!is_known && (ir::is_float(input.type) || input.scale() != 1)) {
    fail(ErrorKind::kInvalidArgument, "the input ", quote(input.name), " is ", input,
         R"(, and nothing tells how its pixels are scaled; give the option "scaling" )",
         R"((0..1, -1..1, 0..255, imagenet or caffe), or "mean" and "std")");
  }
  check_units(*this);
  if (!ir::is_integer(input.type)) return;
  const Coverage coverage(*this, input);
  if (coverage.steps < 255.0 / 32 || coverage.clipped > 0.75) {
    fail(ErrorKind::kInvalidArgument, "the input ", quote(input.name), " is ", input,
         " with a scale of ", input.scale(), ", so a mean of ", mean[0], " and a std of ",
         deviation[0], " would ",
         coverage.clipped > 0.75 ? "clip most levels" : "leave fewer than 8 levels",
         "; it probably needs no scaling, mean or std");
  }
}

const char* scaling_with_range(float least, float most) {
  for (size_t index = 0; index < std::size(kScalings); ++index) {
    const NamedScaling& scaling = kScalings[index];
    // Red has the lowest black, and blue the highest white.
    const float black = -scaling.mean[0] / scaling.deviation[0];
    const float white = (255 - scaling.mean[2]) / scaling.deviation[2];
    if (std::max(std::abs(least - black), std::abs(most - white)) < 0.01F * (white - black)) {
      return kScalingNames[index];
    }
  }
  return nullptr;
}

}  // namespace npu::vision
