#include "vision/prepare.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "ir/real.h"
#include "vision/choice.h"

namespace npu::vision {
namespace {

constexpr int64_t kLevels = 256;

enum class Fit { kStretch, kCrop, kLetterbox };
enum class Order { kRgb, kBgr };
enum class Layout { kChannelsLast, kChannelsFirst };

// Axes count from the end. A grey picture may have no axis of channels.
struct PictureAxes {
  int height;
  int width;
  int64_t channels;
  bool is_planar;
};

PictureAxes find_axes(const ir::Value& input, std::optional<Layout> layout) {
  const ir::Shape& shape = input.shape;
  const int rank = shape.rank();
  const auto is_one = [&](int axis) { return ir::compatible(shape[axis], 1); };
  const auto has_channels = [&](int axis) { return shape[axis] == 1 || shape[axis] == 3; };
  if (rank == 4 && shape[0] > 1) {
    fail(ErrorKind::kInvalidArgument, "the input ", quote(input.name), " is ", input,
         ", a batch of ", shape[0], "; prepare each picture for a descriptor with a batch of 1");
  }
  if (rank == 3 || (rank == 4 && is_one(0))) {
    if (layout != Layout::kChannelsFirst && has_channels(-1)) return {-3, -2, shape[-1], false};
    if (layout != Layout::kChannelsLast && has_channels(-3)) return {-2, -1, shape[-3], true};
    if (rank == 3 && is_one(0)) return {-2, -1, 1, true};
  }
  fail(ErrorKind::kInvalidArgument, "the input ", quote(input.name), " is ", input,
       ", and a picture is ", layout == Layout::kChannelsFirst ? "" : "[1,H,W,C]",
       layout ? "" : " or ", layout == Layout::kChannelsLast ? "" : "[1,C,H,W]",
       " with 1 or 3 channels");
}

ir::Shape settle_shape(const ir::Value& input, const PictureAxes& axes, const Frame& frame,
                       const std::optional<std::vector<int64_t>>& size) {
  ir::Shape shape = input.shape;
  int64_t& width = shape[axes.width];
  int64_t& height = shape[axes.height];
  if (size && (size->size() != 2 || !ir::compatible(width, size->front()) ||
               !ir::compatible(height, size->back()))) {
    fail(ErrorKind::kInvalidArgument, "the option \"size\" takes a width and a height that fit ",
         input, ", got ", std::span<const int64_t>(*size));
  }
  width = ir::merge(width, size ? size->front() : frame.width);
  height = ir::merge(height, size ? size->back() : frame.height);
  if (std::min(width, height) < 1 || std::max(width, height) > kLongestSide) {
    fail(ErrorKind::kInvalidArgument, "a tensor's width and height are from 1 to ", kLongestSide,
         ", got ", width, "x", height);
  }
  shape[0] = ir::merge(shape[0], 1);
  blaming(ErrorKind::kInvalidArgument, [&] { ir::check_size(shape); });
  return shape;
}

// `scale` is the tensor's pixels for each of the frame's.
AxisFit fit_axis(Fit fit, int64_t pixels, int64_t length, double scale) {
  const auto whole = static_cast<double>(pixels);
  AxisFit result{{0, whole}, length, 0, length};
  if (fit == Fit::kCrop) {
    result.source.length = std::min(static_cast<double>(length) / scale, whole);
    result.source.start = (whole - result.source.length) / 2;
  } else if (fit == Fit::kLetterbox) {
    result.filled = std::clamp<int64_t>(std::llround(whole * scale), 1, length);
    result.start = (length - result.filled) / 2;
  }
  return result;
}

AxisTransform transform_of(const AxisFit& fit, int64_t pixels) {
  const double scale = static_cast<double>(fit.filled) / fit.source.length;
  return {pixels, fit.length, scale, static_cast<double>(fit.start) - fit.source.start * scale};
}

// One number for each channel, or none.
std::vector<float> take_per_channel(Options& options, const char* key, size_t channels) {
  const auto text = options.take(key);
  std::vector<float> numbers;
  if (!text) return numbers;
  const auto reject = [&] {
    options.reject(key, channels == 1 ? "a number" : "a number, or one for each of 3 channels",
                   *text);
  };
  for (size_t start = 0; start <= text->size();) {
    const size_t end = std::min(text->find(',', start), text->size());
    const auto number = parse_real(std::string_view(*text).substr(start, end - start));
    if (!number || !(std::abs(*number) < 1e30)) reject();
    numbers.push_back(static_cast<float>(*number));
    start = end + 1;
  }
  if (numbers.size() != 1 && numbers.size() != channels) reject();
  numbers.resize(channels, numbers.front());
  return numbers;
}

std::vector<std::byte> make_tables(const ir::Value& input, size_t channels, Options& options) {
  const ir::Type type = input.type;
  if (!(ir::is_integer(type) || ir::is_float(type)) || ir::bit_width(type) < 8 ||
      input.quantization.is_per_axis()) {
    fail(ErrorKind::kUnsupported, "the input ", quote(input.name), " is ", input,
         ", and a picture needs numbers of 8 bits or more, with one scale");
  }
  const std::vector<float> mean = take_per_channel(options, "mean", channels);
  const std::vector<float> deviation = take_per_channel(options, "std", channels);
  for (const float value : deviation) {
    if (value >= 1) continue;
    fail(ErrorKind::kInvalidArgument, "mean and std are in levels from 0 to 255, got a std of ",
         value, "; multiply those that are meant for 0 to 1 by 255");
  }

  ir::Quantization quantization = input.quantization;
  float usual_deviation = 1;
  if (mean.empty() && deviation.empty()) {
    // A converter spreads the range that a model was trained on over all of an 8-bit type, so the
    // levels go in as they are, whatever that range was.
    if (ir::is_8_bit_integer(type)) {
      quantization = ir::Quantization::per_tensor(1, type == ir::Type::kS8 ? -128 : 0);
    } else if (ir::is_float(type) || input.scale() != 1) {
      usual_deviation = 255;
    }
  }
  std::vector<float> reals;
  reals.reserve(channels * kLevels);
  for (size_t channel = 0; channel < channels; ++channel) {
    for (int level = 0; level < kLevels; ++level) {
      reals.push_back((static_cast<float>(level) - (mean.empty() ? 0 : mean[channel])) /
                      (deviation.empty() ? usual_deviation : deviation[channel]));
    }
  }
  const ir::Typespec spec{type, {std::ssize(reals)}};
  std::vector<std::byte> tables(spec.byte_size());
  ir::from_real(spec, quantization, reals.data(), 0, spec.elements(), tables.data());
  return tables;
}

using LookUp = void (*)(const std::byte* tables, const uint8_t* levels, int64_t count,
                        std::byte* elements);

// Levels take their turns among kTables tables.
template <int kBytes, int kTables>
void look_up_levels(const std::byte* tables, const uint8_t* levels, int64_t count,
                    std::byte* elements) {
  const auto look_up = [&](int64_t at, int table) {
    std::memcpy(elements + at * kBytes, tables + (table * kLevels + levels[at]) * kBytes, kBytes);
  };
  constexpr int kUnrolled = 12;
  int64_t at = 0;
  for (; at + kUnrolled <= count; at += kUnrolled) {
#pragma GCC unroll 12
    for (int turn = 0; turn < kUnrolled; ++turn) look_up(at + turn, turn % kTables);
  }
  for (; at < count; ++at) look_up(at, static_cast<int>(at % kTables));
}

// For tables of bytes that do nothing but flip the bits in their first entry.
void flip_levels(const std::byte* tables, const uint8_t* levels, int64_t count,
                 std::byte* elements) {
  const auto flips = static_cast<uint64_t>(tables[0]) * 0x0101010101010101;
  int64_t at = 0;
  for (uint64_t eight = 0; at + 8 <= count; at += 8) {
    std::memcpy(&eight, levels + at, 8);
    eight ^= flips;
    std::memcpy(elements + at, &eight, 8);
  }
  look_up_levels<1, 1>(tables, levels + at, count - at, elements + at);
}

template <int kTables>
LookUp choose_look_up(int64_t bytes, const std::vector<std::byte>& tables) {
  if (bytes == 2) return look_up_levels<2, kTables>;
  if (bytes == 4) return look_up_levels<4, kTables>;
  if (bytes == 8) return look_up_levels<8, kTables>;
  for (size_t at = 0; at < tables.size(); ++at) {
    if (tables[at] != (static_cast<std::byte>(at) ^ tables[0])) return look_up_levels<1, kTables>;
  }
  return flip_levels;
}

}  // namespace

Preparation::Preparation(const Frame& frame, const ir::Value& input, Options options)
    : frame_(frame) {
  planes_of(frame);
  const Fit fit =
      take_choice<Fit>(options, "fit", {"stretch", "crop", "letterbox"}).value_or(Fit::kStretch);
  const PictureAxes axes =
      find_axes(input, take_choice<Layout>(options, "layout", {"nhwc", "nchw"}));
  spec_ = {input.type, settle_shape(input, axes, frame, options.take_integers("size"))};
  is_planar_ = axes.is_planar;
  channels_ = {Channel::kRed, Channel::kGreen, Channel::kBlue};
  if (take_choice<Order>(options, "order", {"rgb", "bgr"}) == Order::kBgr) {
    std::ranges::reverse(channels_);
  }
  if (axes.channels == 1) channels_ = {Channel::kGray};
  pad_ = static_cast<uint8_t>(options.take_integer("pad", 0, 255).value_or(114));
  tables_ = make_tables(input, channels_.size(), options);
  options.finish();

  const int64_t width = spec_.shape[axes.width];
  const int64_t height = spec_.shape[axes.height];
  const double x_scale = static_cast<double>(width) / static_cast<double>(frame.width);
  const double y_scale = static_cast<double>(height) / static_cast<double>(frame.height);
  const double scale = fit == Fit::kCrop ? std::max(x_scale, y_scale) : std::min(x_scale, y_scale);
  across_ = fit_axis(fit, frame.width, width, scale);
  down_ = fit_axis(fit, frame.height, height, scale);
}

Transform Preparation::transform() const {
  return {transform_of(across_, frame_.width), transform_of(down_, frame_.height)};
}

void Preparation::run(const cpu::Isa& isa, void* tensor) const {
  const int64_t bytes = ir::byte_width(spec_.type);
  const int64_t planes = is_planar_ ? std::ssize(channels_) : 1;
  const int64_t interleaved = std::ssize(channels_) / planes;
  const int64_t length = across_.length * interleaved;
  const LookUp look_up =
      interleaved == 3 ? choose_look_up<3>(bytes, tables_) : choose_look_up<1>(bytes, tables_);
  const auto row_of = [&](int64_t plane, int64_t row) {
    return static_cast<std::byte*>(tensor) + (plane * down_.length + row) * length * bytes;
  };
  const auto write_row = [&](int64_t row, const uint8_t* levels) {
    for (int64_t plane = 0; plane < planes; ++plane) {
      look_up(&tables_[plane * kLevels * bytes], levels + plane * length, length,
              row_of(plane, row));
    }
  };
  resample(isa, frame_, {across_, down_, channels_, is_planar_, pad_}, write_row);

  if (down_.filled == down_.length) return;
  // The padding below is never the smaller part, so the last row is some of it.
  const int64_t last = down_.length - 1;
  write_row(last, std::vector<uint8_t>(planes * length, pad_).data());
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t row = 0; row < last; ++row) {
      if (row >= down_.start && row < down_.start + down_.filled) continue;
      std::memcpy(row_of(plane, row), row_of(plane, last), length * bytes);
    }
  }
}

}  // namespace npu::vision
