#pragma once

// The microkernels of convolutions and matrix products.
//
// Output channels are cut into panels of a kernel's `columns`. Each kernel owns the layout of its
// packed weights and channel constants, so callers know only their sizes. Integer kernels either
// multiply int16 values from which the zero points have been taken, and so treat u8, s8 and s16
// alike, or multiply bytes and then correct for the zero points.

#include <cstdint>

namespace npu::cpu {

enum class Element : uint8_t { kF32, kU8, kS8, kS16 };

// Part of a matrix of weights, for packing: `columns` up to a panel's, by `depth`.
struct WeightBlock {
  const void* data;
  Element element;
  int32_t zero_point;
  int64_t columns;
  int64_t column_stride;
  int64_t depth;
  int64_t depth_stride;
};

// What is done with a sum, once the bias is in it.
enum class EpilogueKind : uint8_t {
  kFloat,
  // Integer accumulators to f32, times the channel's scale and the row's.
  kScaledToFloat,
  kAccumulators,
  // These three requantize to 8 bits. The first two are shortcuts for ratios below 1/2, and the
  // very first serves only where the clamp hides how negative accumulators round.
  kInt8Rectified,
  kInt8Signed,
  kInt8,
  // It requantizes to 8 bits by the channel's real scale.
  kInt8TiesToEven,
  kInt16,
  // It requantizes to 16 bits by way of 64, for exponents up to 14.
  kInt16Wide,
};

constexpr bool gives_int8(EpilogueKind kind) {
  return kind >= EpilogueKind::kInt8Rectified && kind <= EpilogueKind::kInt8TiesToEven;
}

// One output channel's constants, before packing.
struct ChannelConstants {
  int64_t bias = 0;
  int32_t mantissa = 0;
  int32_t exponent = 0;
  float real_bias = 0;
  float real_scale = 0;
};

struct Epilogue {
  EpilogueKind kind;
  float real_min;
  float real_max;
  // Integer results are clamped, and then have the zero point added.
  int16_t min;
  int16_t max;
  int16_t zero_point;
};

// What an int8 kernel needs beside a panel's weights; see ops/conv/spills.h.
struct Spills {
  // It has the sum of each column's weights, in the order of a packed step.
  const int32_t* column_sums;
  // Each is a run, a place in that run, and a packed step of weights.
  const int32_t* steps;
  const int32_t* end;
};

// One panel of results for some rows, which are pixels or rows of a matrix. Row r reads `runs`
// stretches of `run_length` elements, at input + input_offsets[r] + run_offsets[run]. For a
// depthwise kernel a run is one tap, and holds an element for each column.
//
// A kernel reads, and then ignores, the elements from a run's end to its `depth_multiple`.
struct Tile {
  const void* input;
  const int32_t* input_offsets;
  int64_t rows;
  const int32_t* run_offsets;
  int64_t runs;
  int64_t run_length;
  const void* weights;
  const void* channels;
  void* output;
  const int32_t* output_offsets;
  int64_t columns;
  Epilogue epilogue;
  // kScaledToFloat: the scale of all the rows or, if `row_scales` is not null, of each.
  float input_scale = 1;
  const float* row_scales;
  // With `row_scales`, on an int8 kernel: if not null, each row has its own zero point, and
  // `input_zero_point` is 0.
  const int32_t* row_zero_points;
  // kFloat: if not null, it is laid out as the output is, and added before the clamp.
  const float* addend;
  // If not null, the weights of the next call, which the kernel may fetch while it multiplies.
  const void* next_weights;
  // For kernels that multiply bytes, whose input still has its zero point.
  int32_t input_zero_point;
  Spills spills;
  // If it is not null, each row's term is added to its accumulators.
  const uint32_t* row_terms;
};
// Elements past the staged input that a kernel may read.
inline constexpr int64_t kInputSlack = 32;

struct TileMicrokernel {
  const char* name;
  // How many rows it works on at once; any count is allowed.
  int rows;
  int columns;
  // Relative to the best int16 or float kernel, at 100, when all its columns are in use.
  int speed;
  // Each packed block's depth is padded to a multiple of this.
  int depth_multiple;
  // This is the size of one packed weight. If it is 1 and the kernel multiplies int16, the centred
  // weights must fit an s8.
  int weight_bytes;
  // This is the size of one panel's packed channel constants.
  int channel_bytes;
  void (*pack_weights)(const WeightBlock& block, void* packed);
  void (*pack_channels)(const ChannelConstants* channels, int64_t count, EpilogueKind kind,
                        void* packed);
  void (*run)(const Tile& tile);
  // Whether it multiplies bytes, and so needs Tile::spills.
  bool takes_bytes = false;
  // Layers that are shallower than this are better left to another kernel.
  int least_depth = 0;
  // Its `speed` holds only for layers that usually have a single row.
  bool is_for_one_row = false;
};

struct TileMicrokernels {
  const TileMicrokernel* begin;
  const TileMicrokernel* end;
};

// Neighbouring pixels of a row of an f32 depthwise convolution, whose windows all have the same
// `rows` by `columns` taps inside the image. This is bound by memory, so nothing is staged or
// packed.
struct DepthwiseSpan {
  // The first of those taps, for the first pixel.
  const float* input;
  const float* weights;
  // May be null.
  const float* bias;
  float* output;
  int64_t pixels;
  int64_t channels;
  int64_t rows;
  int64_t columns;
  // These strides lead through the input, from one pixel's window to the next and from one tap to
  // the next.
  int64_t pixel_stride;
  int64_t row_stride;
  int64_t column_stride;
  int64_t weight_row_stride;
  float min;
  float max;
};

// Neighbouring pixels of a 3 by 3 or 5 by 5 depthwise convolution of bytes: of two rows at stride
// 1, and of one at stride 2. The input is read where it lies.
struct DepthwiseBand {
  int64_t channels;
  int64_t stride;
  Element element;
  int32_t zero_point;
  // That of the weights, once they are taken as s8. It is not -128.
  int32_t weight_zero_point;
  // It requantizes to 8 bits.
  Epilogue epilogue;
  const void* blocks;
  // The start of each row that the windows cover, or null for one in the padding.
  const void* input[6];
  int64_t input_columns;
  // The first window starts at this column, which may lie in the padding.
  int64_t first_column;
  int64_t pixels;
  // These point at each row's first result. The two are the same if only the upper row is wanted.
  void* output[2];
};

struct BandMicrokernel {
  int taps;
  // The channels in a block, and its packed size.
  int columns;
  int block_bytes;
  // The weights' depth is their taps. It changes `channels`.
  void (*pack)(const WeightBlock& weights, Element input, int32_t zero_point,
               ChannelConstants* channels, EpilogueKind kind, void* block);
  void (*run)(const DepthwiseBand& band);
};

// A tile of an 8-bit convolution by Winograd's method, which winograd.h describes.
struct Patches {
  // The tile's input, centred. It covers whole patches, and holds zeros past the tile's windows.
  const int16_t* pixels;
  int64_t row_stride;
  int64_t depth;
  // These count the tile's output pixels.
  int64_t rows;
  int64_t columns;
  // The input's terms, as [term, patch, depth].
  int16_t* terms;
  int64_t term_stride;
  int64_t patch_stride;
  // Scratch memory for one panel, as [term, patch, column] and as [pixel, column].
  uint32_t* products;
  int64_t product_stride;
  uint32_t* sums;
};

struct ExactWinogradMicrokernel {
  const char* name;
  // A patch has so many output pixels each way.
  int side;
  // Patches::patch_stride is a multiple of this.
  int lanes;
  // It packs the weights and the channels.
  const TileMicrokernel* gemm;
  // The result is exact if no centred weight and no sum, bias apart, has a greater magnitude.
  int32_t largest_weight;
  int32_t largest_sum;
  // Turns 9 packed blocks of `count` weights, one for each tap, into such a block for each term.
  void (*transform_weights)(const int16_t* taps, int64_t count, int16_t* terms);
  void (*transform_input)(const Patches& patches);
  // Computes one panel. The tile's input offsets are those of the patches within a term.
  void (*run)(const Tile& tile, const Patches& patches);

  int64_t terms() const { return (side + 2) * (side + 2); }
};

struct FloatLinearMicrokernels {
  TileMicrokernels gemm;
  void (*depthwise)(const DepthwiseSpan& span);
};

struct Int16LinearMicrokernels {
  TileMicrokernels gemm;
  TileMicrokernels depthwise;
  // to[i] = from[i] - zero_point, for an integer element.
  void (*centre)(const void* from, Element element, int32_t zero_point, int64_t count, int16_t* to);
  // There is one for each size of patch, or none with VNNI or AVX-512.
  const ExactWinogradMicrokernel* winograd[2];
};

// All empty where int8 kernels are no faster than int16 ones. Weights are packed as s8, so u8 ones
// lose 128.
struct Int8LinearMicrokernels {
  TileMicrokernels gemm;
  // kU8 or kS8.
  Element input;
  // Whether two neighbouring products are added in 16 bits, so that some weights must be spilled.
  bool saturates;
  // Between s8 and the u8 that is 128 more.
  void (*flip_signs)(const void* from, int64_t count, void* to);
  // Tile::row_terms, for packed weights whose zero point is not 0.
  void (*find_row_terms)(const Tile& tile, int32_t weight_zero_point, uint32_t* terms);
  // There is one for each size of window, or none if products saturate.
  const BandMicrokernel* depthwise[2];
};

}  // namespace npu::cpu
