#pragma once

// Weighted sums of rows of bytes, for preparing pictures. They are in integers, with one way of
// rounding, so every instruction set gives the same bytes.

#include <cstdint>

namespace npu::cpu {

// The shortest row that these take: the widest vector.
inline constexpr int64_t kPixelRun = 64;
inline constexpr int kFilterBits = 14;
inline constexpr int kMixBits = 13;

// Each of `count` target rows is a weighted sum of `taps` source rows in succession.
struct PixelFilter {
  const uint8_t* source;
  // Row 0 starts at this offset in the source. It may be negative, if that row is not read.
  int64_t origin;
  int64_t source_stride;
  uint8_t* target;
  int64_t target_stride;
  int64_t length;
  int64_t count;
  int64_t taps;
  // The first source row of each target row.
  const int32_t* starts;
  // Those of a target row are not negative, add up to 2^kFilterBits, and are padded to an even
  // number with a zero.
  const int16_t* weights;
};

// The two samples around a place on one axis, which may be the same one.
struct TwoTaps {
  static constexpr int kWhole = 2048;

  int32_t nearer;
  int32_t farther;
  // The weight of the farther, out of kWhole.
  int16_t share;
};

// Each of `count` target rows of kPixelRun bytes blends two rows of each source, down to a 128th of
// a level. It then adds the two results, each weighted and cut down to a quarter, and rounds.
struct PixelBlend {
  const uint8_t* sources[2];
  // Where row 0 starts in a source. It may lie before it, if that row is not read.
  int64_t origin;
  int64_t source_stride;
  uint8_t* target;
  int64_t target_stride;
  int64_t count;
  // For each target row.
  const TwoTaps* taps;
  // For each byte of a row, the weight of the second source.
  const int16_t* shares;
};

// A channel of one colour space from the three of another. The bias includes the rounding.
struct ColorRecipe {
  int16_t weights[3];
  int32_t bias;
};

// `count` rows of kPixelRun bytes, which are dense in the sources. Results saturate.
struct PixelMix {
  const uint8_t* sources[3];
  uint8_t* target;
  int64_t target_stride;
  int64_t count;
  ColorRecipe recipe;
};

// A multiple of 3 channels and of every vector's floats.
inline constexpr int64_t kLevelPeriod = 48;

struct LevelScales {
  float means[kLevelPeriod];
  float deviations[kLevelPeriod];
};

struct PixelMicrokernels {
  void (*filter)(const PixelFilter& filter);
  void (*blend)(const PixelBlend& blend);
  void (*mix)(const PixelMix& mix);
  // As copy.transpose, for counts of rows and columns that are multiples of kPixelRun, which lets
  // it work on whole vectors.
  void (*transpose)(const uint8_t* from, int64_t from_stride, int64_t rows, int64_t columns,
                    uint8_t* to, int64_t to_stride);
  // (level - mean) / deviation as floats, for a multiple of kLevelPeriod levels.
  void (*normalize)(const uint8_t* levels, int64_t count, const LevelScales& scales, void* reals);
};

}  // namespace npu::cpu
