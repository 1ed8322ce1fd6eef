#include "vision/prepare.h"

#include <algorithm>
#include <cmath>

#include "vision/choice.h"

namespace npu::vision {
namespace {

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
  channels_ = {ColorChannel::kRed, ColorChannel::kGreen, ColorChannel::kBlue};
  if (take_choice<Order>(options, "order", {"rgb", "bgr"}) == Order::kBgr) {
    std::ranges::reverse(channels_);
  }
  if (axes.channels == 1) channels_ = {ColorChannel::kGray};
  pad_ = static_cast<uint8_t>(options.take_integer("pad", 0, 255).value_or(114));
  levels_ = Levels(input, std::ssize(channels_), is_planar_, options);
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

void Preparation::run(const cpu::Isa& isa, cpu::ThreadPool& pool, void* tensor) const {
  const int64_t bytes = ir::byte_width(spec_.type);
  const int64_t planes = is_planar_ ? std::ssize(channels_) : 1;
  const int64_t length = across_.length * std::ssize(channels_) / planes;
  const auto row_of = [&](int64_t plane, int64_t row) {
    return static_cast<std::byte*>(tensor) + (plane * down_.length + row) * length * bytes;
  };
  const auto write_row = [&](int64_t row, const uint8_t* levels) {
    for (int64_t plane = 0; plane < planes; ++plane) {
      levels_.convert(isa, plane, levels + plane * length, length, row_of(plane, row));
    }
  };
  resample(isa, pool, frame_, {across_, down_, channels_, is_planar_, pad_}, write_row);

  const std::vector<uint8_t> bar(planes * length, pad_);
  std::optional<int64_t> first;
  for (int64_t row = 0; row < down_.length; ++row) {
    if (row >= down_.start && row < down_.start + down_.filled) continue;
    if (!first) {
      write_row(row, bar.data());
      first = row;
      continue;
    }
    for (int64_t plane = 0; plane < planes; ++plane) {
      copy_bytes(row_of(plane, row), row_of(plane, *first), length * bytes);
    }
  }
}

}  // namespace npu::vision
