#include "vision/prepare.h"

#include <algorithm>
#include <utility>

#include "vision/head.h"
#include "vision/picture_axes.h"
#include "vision/warp.h"

namespace npu::vision {
namespace {

PictureAxes take_axes(const ir::Value& input, Settings& settings) {
  // A .cix may have another layout than the model that it was compiled from.
  if (find_picture_axes(input.shape, std::nullopt)) settings.known.remove("layout");
  const auto layout = settings.take_choice<Layout>("layout", kLayouts);
  if (const auto axes = find_picture_axes(input.shape, layout)) return *axes;
  fail(ErrorKind::kInvalidArgument, "the input ", quote(input.name), " is ", input,
       ", and a picture is ", layout == Layout::kChannelsFirst ? "" : "[N,H,W,C]",
       layout ? "" : " or ", layout == Layout::kChannelsLast ? "" : "[N,C,H,W]",
       " with 1 or 3 channels",
       !layout && find_picture_axes(input.shape, Layout::kChannelsFirst)
           ? "; if its open channels are 3, give the option \"layout\""
           : "");
}

// Whether the model sums up a whole picture in one vector, which is right only near the size that
// it was trained on.
bool gives_one_vector(const Facts& known) {
  return known.get("head") == "classes" || known.get("length");
}

// Large enough for each of the regions.
ir::Shape take_shape(const ir::Value& input, const PictureAxes& axes,
                     const std::vector<Region>& regions, Fit fit, Settings& settings) {
  const int64_t own_width = input.shape[axes.width];
  const int64_t own_height = input.shape[axes.height];
  int64_t width = 0;
  int64_t height = 0;
  if (const auto size = settings.given.take_integers("size")) {
    if (size->size() != 2 || !ir::compatible(own_width, size->front()) ||
        !ir::compatible(own_height, size->back())) {
      fail(ErrorKind::kInvalidArgument, "the option \"size\" takes a width and a height that fit ",
           input, ", got ", std::span<const int64_t>(*size));
    }
    width = ir::merge(own_width, size->front());
    height = ir::merge(own_height, size->back());
  } else {
    const Sizing sizing(fit, settings.known);
    if (own_width == ir::kDynamic && own_height == ir::kDynamic && sizing.trained_size.empty() &&
        gives_one_vector(settings.known)) {
      fail(ErrorKind::kInvalidArgument, "the input ", quote(input.name), " is ", input,
           ", and the model does not tell the size that it was trained on; give the option ",
           "\"size\", which for most classifiers is 224,224");
    }
    for (const Region& region : regions) {
      const auto [across, down] = sizing.settle(region, own_width, own_height);
      width = std::max(width, across);
      height = std::max(height, down);
    }
  }
  if (std::min(width, height) < 1 || std::max(width, height) > kLongestSide) {
    fail(ErrorKind::kInvalidArgument, "a tensor's width and height are from 1 to ", kLongestSide,
         ", got ", width, "x", height);
  }
  const ir::Shape shape = with_picture(input.shape, axes, std::ssize(regions), width, height);
  blaming(ErrorKind::kInvalidArgument, [&] { ir::check_size(shape); });
  return shape;
}

}  // namespace

Preparation::Preparation(std::vector<Frame> frames, const ir::Value& input, Settings settings)
    : frames_(std::move(frames)) {
  for (const Frame& frame : frames_) planes_of(frame);
  take_head(settings);
  const Fit fit = settings.take_choice<Fit>("fit", kFits).value_or(Fit::kStretch);
  const PictureAxes axes = take_axes(input, settings);
  const std::vector<Region> regions = take_regions(frames_, settings);
  spec_ = {input.type, take_shape(input, axes, regions, fit, settings)};
  samples_ = axes.has_batch ? spec_.shape[0] : 1;
  if (std::ssize(frames_) > samples_) {
    fail(ErrorKind::kInvalidArgument, "the input ", quote(input.name), " is ", input,
         ", which holds ", counted(samples_, "picture"), ", got ", frames_.size());
  }
  const auto most = parse_integer(settings.known.get("most_pictures").value_or(""));
  if (most && std::ssize(frames_) > most) {
    fail(ErrorKind::kInvalidArgument, "the model's NMS was exported for ",
         counted(*most, "picture"), " and would find nothing in the rest, got ", frames_.size());
  }
  is_planar_ = axes.is_planar;
  is_antialiased_ = settings.take_flag("antialias").value_or(true);
  pad_ = static_cast<uint8_t>(settings.take_integer("pad", 0, 255).value_or(114));
  Levels::check_type(input);
  const Scaling scaling(input, axes.channels, settings);
  settings.given.finish();

  channels_ = {ColorChannel::kRed, ColorChannel::kGreen, ColorChannel::kBlue};
  if (scaling.is_bgr) std::ranges::reverse(channels_);
  if (axes.channels == 1) channels_.assign(1, ColorChannel::kGray);
  levels_ = Levels(input.type, scaling, is_planar_);
  for (size_t index = 0; index < frames_.size(); ++index) {
    placements_.emplace_back(frames_[index], regions[index], fit, spec_.shape[axes.width],
                             spec_.shape[axes.height]);
  }
}

void Preparation::run(const cpu::Isa& isa, cpu::ThreadPool& pool, void* tensor) const {
  const int64_t size = spec_.byte_size() / samples_;
  for (int64_t index = 0; index < samples_; ++index) {
    write_sample(isa, pool, index, static_cast<std::byte*>(tensor) + index * size);
  }
}

void Preparation::write_sample(const cpu::Isa& isa, cpu::ThreadPool& pool, size_t index,
                               std::byte* sample) const {
  const Placement& placement = placements_[index < frames_.size() ? index : 0];
  Resampling plan{placement.across, placement.down, channels_, is_planar_, pad_, is_antialiased_};
  const int64_t bytes = ir::byte_width(spec_.type);
  const int64_t planes = is_planar_ ? std::ssize(channels_) : 1;
  const int64_t length = plan.across.length * std::ssize(channels_) / planes;
  const auto row_of = [&](int64_t plane, int64_t row) {
    return sample + (plane * plan.down.length + row) * length * bytes;
  };
  const auto write_row = [&](int64_t row, const uint8_t* levels) {
    for (int64_t plane = 0; plane < planes; ++plane) {
      levels_.convert(isa, plane, levels + plane * length, length, row_of(plane, row));
    }
  };
  if (index >= frames_.size()) {
    plan.down.filled = 0;
  } else if (const Frame& frame = frames_[index]; placement.transform.angle != 0) {
    resample_turned(isa, pool, frame, plan, placement.transform.angle, write_row);
  } else {
    plan.across = clip_to_frame(plan.across, frame.width);
    plan.down = clip_to_frame(plan.down, frame.height);
    if (plan.across.filled == 0) plan.down.filled = 0;
    resample(isa, pool, frame, plan, write_row);
  }

  const std::vector<uint8_t> bar(planes * length, pad_);
  std::optional<int64_t> first;
  for (int64_t row = 0; row < plan.down.length; ++row) {
    if (row >= plan.down.start && row < plan.down.start + plan.down.filled) continue;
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

bool is_for_preparing(std::string_view key, std::string_view value) {
  constexpr std::string_view kKeys[] = {"fit",  "pad",       "scaling", "mean",  "std",    "order",
                                        "size", "antialias", "region",  "angle", "padding"};
  // The decoding has a layout too.
  return key == "layout" ? !value.starts_with("anchors") : std::ranges::count(kKeys, key) > 0;
}

}  // namespace npu::vision
