#include "vision/frame.h"

#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"

namespace npu::vision {
namespace {

enum class Packing { kColors, kGray, kYuyv, kNv12, kI420 };

struct PixelFormat {
  std::string_view name;
  Packing packing;
  // For a pixel, in the first plane.
  int64_t bytes;
  // Of red in a pixel, of the luma in YUYV's pairs, or of U in NV12's.
  int64_t offset = 0;
};

constexpr PixelFormat kPixelFormats[] = {
    {"rgb", Packing::kColors, 3},   {"bgr", Packing::kColors, 3, 2},
    {"rgba", Packing::kColors, 4},  {"bgra", Packing::kColors, 4, 2},
    {"gray", Packing::kGray, 1},    {"nv12", Packing::kNv12, 1},
    {"i420", Packing::kI420, 1},    {"yuyv", Packing::kYuyv, 2},
    {"nv21", Packing::kNv12, 1, 1}, {"uyvy", Packing::kYuyv, 2, 1},
};

struct ColorSpace {
  std::string_view name;
  // The shares of red and of blue in the luma.
  double red;
  double blue;
  bool has_full_range;
};

constexpr ColorSpace kColorSpaces[] = {
    {"bt601", 0.299, 0.114, false},
    {"bt709", 0.2126, 0.0722, false},
    {"bt601_full", 0.299, 0.114, true},
    {"bt709_full", 0.2126, 0.0722, true},
};

// No name means the first.
template <class Entry, size_t kCount>
const Entry& entry_named(const Entry (&table)[kCount], std::string_view name, const char* field) {
  std::vector<std::string> names;
  for (const Entry& entry : table) {
    if (name.empty() || name == entry.name) return entry;
    names.emplace_back(entry.name);
  }
  fail(ErrorKind::kInvalidArgument, "a frame's ", field, " is one of ", join(names), ", got ",
       quote(name));
}

cpu::ColorRecipe to_fixed_point(const std::array<double, 3>& weights,
                                const std::array<int, 3>& origins) {
  cpu::ColorRecipe recipe{.bias = 1 << (cpu::kMixBits - 1)};
  for (int index = 0; index < 3; ++index) {
    recipe.weights[index] =
        static_cast<int16_t>(std::lround(weights[index] * (1 << cpu::kMixBits)));
    recipe.bias -= recipe.weights[index] * origins[index];
  }
  return recipe;
}

}  // namespace

std::vector<Plane> planes_of(const Frame& frame) {
  const PixelFormat& format = entry_named(kPixelFormats, frame.format, "format");
  const auto refuse = [&](const auto&... reason) {
    fail(ErrorKind::kInvalidInput, "a ", frame.width, "x", frame.height, " ", format.name,
         " frame ", reason...);
  };
  if (frame.width < 1 || frame.height < 1 || frame.width > kLongestSide ||
      frame.height > kLongestSide) {
    refuse("needs a width and a height from 1 to ", kLongestSide);
  }
  const Packing packing = format.packing;
  const bool has_pairs = packing == Packing::kYuyv || packing == Packing::kNv12;
  const int64_t row_bytes = round_up(frame.width, has_pairs ? 2 : 1) * format.bytes;
  const int64_t stride = frame.stride == 0 ? row_bytes : frame.stride;
  if (stride < row_bytes || stride > INT32_MAX) {
    refuse("has rows of ", row_bytes, " bytes, got a stride of ", stride);
  }

  int64_t end = (frame.height - 1) * stride + row_bytes;
  const int64_t chroma = frame.chroma_offset == 0 ? frame.height * stride : frame.chroma_offset;
  const int64_t last_chroma_row = (frame.height - 1) / 2;
  const int64_t half_stride = ceil_div(stride, 2);
  int64_t second_chroma = 0;
  if (packing == Packing::kNv12 || packing == Packing::kI420) {
    if (frame.chroma_offset != 0 && (chroma < end || chroma > frame.size)) {
      refuse("has ", end, " bytes of luma in a buffer of ", frame.size, ", got a chroma offset of ",
             chroma);
    }
    second_chroma = chroma + ceil_div(ceil_div(chroma, stride), 2) * half_stride;
    end = packing == Packing::kNv12
              ? chroma + last_chroma_row * stride + row_bytes
              : second_chroma + last_chroma_row * half_stride + ceil_div(frame.width, 2);
  } else if (frame.chroma_offset != 0) {
    refuse("has one plane, and takes no chroma offset");
  }
  if (frame.size < end) {
    refuse("with a stride of ", stride, " takes ", end, " bytes, got ", frame.size);
  }
  // Bytes to spare are most often the sign of a wrong format or width.
  if (frame.size > end && frame.stride == 0) {
    refuse("takes ", end, " bytes, got ", frame.size, "; if it is padded, give its stride");
  }

  const Plane luma{frame.data, stride, 1, {{0, 0, 1, 1}}};
  const int64_t at = format.offset;
  switch (packing) {
    case Packing::kGray:
      return {luma};
    case Packing::kYuyv:
      return {{frame.data, stride, 1, {{0, at, 2, 1}, {1, 1 - at, 4, 2}, {2, 3 - at, 4, 2}}}};
    case Packing::kNv12:
      return {luma, {frame.data + chroma, stride, 2, {{1, at, 2, 2}, {2, 1 - at, 2, 2}}}};
    case Packing::kI420:
      return {luma,
              {frame.data + chroma, half_stride, 2, {{1, 0, 1, 2}}},
              {frame.data + second_chroma, half_stride, 2, {{2, 0, 1, 2}}}};
    case Packing::kColors:
      break;
  }
  const int64_t step = format.bytes;
  return {{frame.data, stride, 1, {{0, at, step, 1}, {1, 1, step, 1}, {2, 2 - at, step, 1}}}};
}

cpu::ColorRecipe recipe_for(const Frame& frame, ColorChannel channel) {
  const Packing packing = entry_named(kPixelFormats, frame.format, "format").packing;
  const ColorSpace& space = entry_named(kColorSpaces, frame.color, "color");
  const auto row = static_cast<int>(channel);
  if (packing == Packing::kGray) return to_fixed_point({1, 0, 0}, {});
  if (packing == Packing::kColors) {
    constexpr std::array<double, 3> kFromRgb[] = {
        {1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {0.299, 0.587, 0.114}};
    return to_fixed_point(kFromRgb[row], {});
  }
  const double luma = space.has_full_range ? 1 : 255.0 / 219;
  const double chroma = space.has_full_range ? 2 : 2 * 255.0 / 224;
  const double green = 1 - space.red - space.blue;
  const double v_in_red = chroma * (1 - space.red);
  const double u_in_blue = chroma * (1 - space.blue);
  const std::array<double, 3> from_yuv[] = {
      {luma, 0, v_in_red},
      {luma, -u_in_blue * space.blue / green, -v_in_red * space.red / green},
      {luma, u_in_blue, 0},
      {luma, 0, 0}};
  return to_fixed_point(from_yuv[row], {space.has_full_range ? 0 : 16, 128, 128});
}

}  // namespace npu::vision
