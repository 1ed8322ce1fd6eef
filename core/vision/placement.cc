#include "vision/placement.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ir/shape.h"

namespace npu::vision {
namespace {

// The smallest region at this angle that holds the whole frame.
Region around_frame(const Frame& frame, double angle) {
  const auto width = static_cast<double>(frame.width);
  const auto height = static_cast<double>(frame.height);
  const Rotation rotation(angle);
  const double cosine = std::abs(rotation.cosine);
  const double sine = std::abs(rotation.sine);
  return {{width / 2, height / 2},
          width * cosine + height * sine,
          width * sine + height * cosine,
          angle,
          true};
}

Region parse_region(const Options& options, const std::string& text, double angle) {
  const std::vector<float> numbers = metadata::read_numbers(text);
  const auto is_near = [](float number) { return std::abs(number) <= 8 * kLongestSide; };
  if (numbers.size() < 4 || numbers.size() > 5 || !std::ranges::all_of(numbers, is_near) ||
      std::min(numbers[2] - numbers[0], numbers[3] - numbers[1]) < 0.01F) {
    options.reject("region", "the left, top, right and bottom of a box, and perhaps an angle",
                   text);
  }
  const double left = numbers[0];
  const double top = numbers[1];
  return {{(left + numbers[2]) / 2, (top + numbers[3]) / 2},
          numbers[2] - left,
          numbers[3] - top,
          angle + (numbers.size() == 5 ? numbers[4] : 0)};
}

// `scale` is the tensor's pixels for each of the frame's.
AxisFit fit_axis(Fit fit, double centre, double whole, int64_t length, double scale) {
  AxisFit result{{0, whole}, length, 0, length};
  if (fit == Fit::kCrop) {
    result.source.length = std::min(static_cast<double>(length) / scale, whole);
  } else if (fit != Fit::kStretch) {
    // Ultralytics rounds to the nearest pixel, and YOLOX rounds down.
    const double filled = fit == Fit::kLetterbox ? whole * scale : std::floor(whole * scale + 1e-6);
    result.filled = std::clamp<int64_t>(std::llrint(filled), 1, length);
    result.start = fit == Fit::kLetterbox ? (length - result.filled) / 2 : 0;
  }
  result.source.start = centre - result.source.length / 2;
  return result;
}

AxisTransform transform_of(const AxisFit& fit, int64_t pixels, bool is_whole_frame) {
  const double scale = static_cast<double>(fit.filled) / fit.source.length;
  return {pixels,
          fit.length,
          scale,
          static_cast<double>(fit.start) - fit.source.start * scale,
          is_whole_frame ? 0 : fit.start,
          is_whole_frame ? 0 : fit.length - fit.start - fit.filled};
}

std::vector<float> known_pair(const Facts& known, const char* name) {
  std::vector<float> pair = metadata::read_numbers(known.get(name).value_or(""));
  return pair.size() == 2 && std::min(pair[0], pair[1]) >= 1 ? pair : std::vector<float>();
}

}  // namespace

std::vector<Region> take_regions(std::span<const Frame> frames, Settings& settings) {
  const std::vector<std::string> texts = settings.given.take_all("region");
  const double angle = settings.take_number("angle", -7, 7).value_or(0);
  const double growth = 1 + 2 * double{settings.take_number("padding", 0, 10).value_or(0)};
  if (texts.size() > 1 && texts.size() != frames.size()) {
    fail(ErrorKind::kInvalidArgument, "got ", counted(texts.size(), "region"), " for ",
         counted(frames.size(), "frame"), "; give one for each, or one for all");
  }
  std::vector<Region> regions;
  for (size_t index = 0; index < frames.size(); ++index) {
    Region& region = regions.emplace_back(
        texts.empty() ? around_frame(frames[index], angle)
                      : parse_region(settings.given, texts[index % texts.size()], angle));
    region.width *= growth;
    region.height *= growth;
  }
  return regions;
}

Sizing::Sizing(Fit fit, const Facts& known)
    : fit(fit),
      stride(std::clamp<int64_t>(parse_integer(known.get("stride").value_or("")).value_or(1), 1,
                                 1024)),
      trained_size(known_pair(known, "trained_size")),
      trained_sides(known_pair(known, "trained_sides")) {}

std::array<int64_t, 2> Sizing::settle(const Region& region, int64_t width, int64_t height) const {
  const bool has_bars = fit == Fit::kLetterbox || fit == Fit::kLetterboxTopLeft;
  Point scale{1, 1};
  if (width != ir::kDynamic) {
    scale.y = static_cast<double>(width) / region.width;
  } else if (height != ir::kDynamic) {
    scale.x = static_cast<double>(height) / region.height;
  } else if (!trained_size.empty()) {
    scale = {trained_size[0] / region.width, trained_size[1] / region.height};
    if (has_bars) scale.x = scale.y = std::min(scale.x, scale.y);
  } else if (!trained_sides.empty()) {
    const auto [shorter, longer] = std::minmax(region.width, region.height);
    scale.x = scale.y = std::min(trained_sides[0] / shorter, trained_sides[1] / longer);
    // Its makers round the long side down, and a pixel more changes the scores of small objects.
    (region.width > region.height ? scale.x : scale.y) =
        std::floor(longer * scale.x + 1e-6) / longer;
  }
  const auto to_stride = [&](double length) {
    const double strides = std::nearbyint(std::min(length, 1e9)) / static_cast<double>(stride);
    return std::max<int64_t>(std::llround(has_bars ? std::ceil(strides) : strides), 1) * stride;
  };
  return {ir::merge(width, to_stride(region.width * scale.x)),
          ir::merge(height, to_stride(region.height * scale.y))};
}

Placement::Placement(const Frame& frame, const Region& region, Fit fit, int64_t width,
                     int64_t height) {
  const double x_scale = static_cast<double>(width) / region.width;
  const double y_scale = static_cast<double>(height) / region.height;
  const double scale = fit == Fit::kCrop ? std::max(x_scale, y_scale) : std::min(x_scale, y_scale);
  const Point centre = Rotation(region.angle).undo(region.centre);
  across = fit_axis(fit, centre.x, region.width, width, scale);
  down = fit_axis(fit, centre.y, region.height, height, scale);
  transform = {transform_of(across, frame.width, region.is_whole_frame),
               transform_of(down, frame.height, region.is_whole_frame), region.angle};
}

AxisFit clip_to_frame(AxisFit fit, int64_t pixels) {
  const auto filled = static_cast<double>(fit.filled);
  const double step = fit.source.length / filled;
  // How many of the tensor's pixels have their centres before this place.
  const auto count_before = [&](double place) {
    return std::clamp(std::ceil((place - fit.source.start) / step - 0.5), 0.0, filled);
  };
  const double first = count_before(0);
  const double count = count_before(static_cast<double>(pixels)) - first;
  if (count == filled) return fit;
  return {{fit.source.start + first * step, count * step},
          fit.length,
          fit.start + static_cast<int64_t>(first),
          static_cast<int64_t>(count)};
}

}  // namespace npu::vision
