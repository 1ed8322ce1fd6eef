#include "backends/cpu/ops/image/interpolate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>
#include <type_traits>

#include "backends/cpu/microkernels/fixed_point.h"
#include "backends/cpu/ops/reduce/axis_reduce.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

using ir::Type;

// A part of an output row, and the two input rows that it comes from.
struct ColumnStrip {
  Stretch stretch;
  Tap tap;
  const std::byte* low;
  const std::byte* high;
  std::byte* out;
};

// Cuts the output into bands of columns, narrow enough for two stretched rows to stay in the
// first-level cache, and walks down each band.
class Bands {
 public:
  explicit Bands(TapGrid grid)
      : input_(grid.input.shape),
        width_(ir::byte_width(grid.input.type)),
        rows_(std::move(grid.rows)),
        columns_(std::move(grid.columns)) {
    constexpr int64_t kBandElements = 3072;
    const int64_t most_cells =
        std::max<int64_t>(kBandElements / std::max<int64_t>(input_[3], 1), 1);
    cells_ = ceil_div(std::ssize(columns_), ceil_div(std::ssize(columns_), most_cells));
  }

  int64_t strip_elements() const { return cells_ * input_[3]; }

  // Calls make_visitor(thread_index) for each range of strips, and what that returns on each of
  // them.
  template <class MakeVisitor>
  void run(const StepContext& context, double element_cycles,
           const MakeVisitor& make_visitor) const {
    const int64_t count = input_[0] * ceil_div(std::ssize(columns_), cells_) * std::ssize(rows_);
    const double cycles = element_cycles * static_cast<double>(strip_elements()) + 50;
    context.parallel(count, cycles, [&](int64_t item, int64_t end, int thread_index) {
      for (auto visit = make_visitor(thread_index); item < end; ++item) visit(strip(context, item));
    });
  }

 private:
  ColumnStrip strip(const StepContext& context, int64_t item) const {
    const int64_t rows = std::ssize(rows_);
    const int64_t columns = std::ssize(columns_);
    const int64_t bands = ceil_div(columns, cells_);
    const int64_t row = item % rows;
    const int64_t column = item / rows % bands * cells_;
    const int64_t image = item / rows / bands;
    const int64_t cell_bytes = input_[3] * width_;
    const auto input_row = [&](int64_t index) {
      return context.in(0) + (image * input_[1] + index) * input_[2] * cell_bytes;
    };
    const Tap& tap = rows_[row];
    return {{&columns_[column], std::min(cells_, columns - column), input_[3]},
            tap,
            input_row(tap.low),
            input_row(tap.high),
            context.out() + ((image * rows + row) * columns + column) * cell_bytes};
  }

  ir::Shape input_;
  int64_t width_;
  CountedVector<Tap> rows_;
  CountedVector<Tap> columns_;
  int64_t cells_;
};

// The strips that it visits must need nothing from one another.
template <class Visit>
Step plan_strips(Bands bands, double element_cycles, const Visit& visit) {
  return {.run = [=, bands = std::move(bands)](StepContext& context) {
    bands.run(context, element_cycles, [&](int) { return visit; });
  }};
}

// `corners` are the top left and right, and then the bottom left and right.
template <class T>
T interpolate(const std::array<T, 4>& corners, const Tap& row, const Tap& column) {
  if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    const auto mix = [](int64_t low, int64_t high, const Tap& tap) {
      return low * ((1 << kTapBits) - tap.fixed_weight) + high * tap.fixed_weight;
    };
    const int64_t sum =
        mix(mix(corners[0], corners[1], column), mix(corners[2], corners[3], column), row);
    return static_cast<T>(shift_ties_away(sum, 2 * kTapBits));
  } else {
    if (std::is_floating_point_v<T> && std::ranges::count(corners, corners[0]) == 4)
      return corners[0];
    const auto at = [&](int corner) {
      return static_cast<float>(corners[corner]) * (corner < 2 ? 1 - row.weight : row.weight);
    };
    float sum = at(2) * (1 - column.weight);
    sum = std::fma(at(0), 1 - column.weight, sum);
    sum = std::fma(at(1), column.weight, sum);
    sum = std::fma(at(3), column.weight, sum);
    return static_cast<T>(std::is_integral_v<T> ? sum + 0.5F : sum);
  }
}

template <class T>
void bilinear_reference(const ColumnStrip& strip) {
  const auto* top = reinterpret_cast<const T*>(strip.low);
  const auto* bottom = reinterpret_cast<const T*>(strip.high);
  auto* out = reinterpret_cast<T*>(strip.out);
  const int64_t channels = strip.stretch.channels;
  for (const Tap& column : std::span(strip.stretch.taps, strip.stretch.cells)) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t left = column.low * channels + channel;
      const int64_t right = column.high * channels + channel;
      *out++ =
          interpolate<T>({top[left], top[right], bottom[left], bottom[right]}, strip.tap, column);
    }
  }
}

// Blends strips from the two input rows that it stretched last, where it can.
class TwoPassVisitor {
 public:
  TwoPassVisitor(const ResizeMicrokernels::TwoPass& passes, std::byte* scratch, int64_t row_bytes)
      : passes_(passes), low_{scratch}, high_{scratch + row_bytes} {}

  void operator()(const ColumnStrip& strip) {
    if (!low_.holds(strip.low, strip) && high_.holds(strip.low, strip)) std::swap(low_, high_);
    fill(low_, strip.low, strip);
    if (strip.high != strip.low) fill(high_, strip.high, strip);
    passes_.blend(low_.data, strip.high == strip.low ? low_.data : high_.data,
                  strip.stretch.cells * strip.stretch.channels, strip.tap, strip.out);
  }

 private:
  struct Stretched {
    std::byte* data;
    const std::byte* source = nullptr;
    const Tap* taps = nullptr;

    bool holds(const std::byte* row, const ColumnStrip& strip) const {
      return source == row && taps == strip.stretch.taps;
    }
  };

  void fill(Stretched& stretched, const std::byte* row, const ColumnStrip& strip) const {
    if (stretched.holds(row, strip)) return;
    passes_.stretch(strip.stretch, row, stretched.data);
    stretched = {stretched.data, row, strip.stretch.taps};
  }

  ResizeMicrokernels::TwoPass passes_;
  Stretched low_;
  Stretched high_;
};

Step plan_fast_bilinear(Bands bands, Type type, const ResizeMicrokernels& fast) {
  if (type == Type::kU8) {
    return plan_strips(std::move(bands), 1, [&fast](const ColumnStrip& strip) {
      fast.u8(strip.stretch, reinterpret_cast<const uint8_t*>(strip.low),
              reinterpret_cast<const uint8_t*>(strip.high), strip.tap.weight,
              reinterpret_cast<uint8_t*>(strip.out));
    });
  }
  const auto passes = type == Type::kF32 ? fast.f32 : fast.s8;
  const int64_t row_bytes = round_up(bands.strip_elements() * 4, kAlignment);
  return {.thread_scratch_bytes = 2 * row_bytes,
          .run = [=, bands = std::move(bands)](StepContext& context) {
            bands.run(context, 0.5, [&](int thread_index) {
              return TwoPassVisitor(passes, context.thread_scratch(thread_index), row_bytes);
            });
          }};
}

// Copies each cell as two pieces that may overlap, since a size known to the compiler needs no
// call. A piece of 0 is for cells that are large enough to repay one.
template <int64_t kPiece, bool kIsOnePiece = false>
void copy_cells(const ColumnStrip& strip, int64_t bytes) {
  std::byte* out = strip.out;
  const std::byte* row = strip.low;
  for (const Tap& column : std::span(strip.stretch.taps, strip.stretch.cells)) {
    const std::byte* cell = row + column.low * bytes;
    std::memcpy(out, cell, kPiece == 0 ? bytes : kPiece);
    if (kPiece > 1 && !kIsOnePiece)
      std::memcpy(out + bytes - kPiece, cell + bytes - kPiece, kPiece);
    out += bytes;
  }
}

// Doubles cells of one element.
template <class T>
void double_cells(const ColumnStrip& strip, int64_t /*bytes*/) {
  const auto* from = reinterpret_cast<const T*>(strip.low) + strip.stretch.taps[0].low;
  auto* to = reinterpret_cast<T*>(strip.out);
  int64_t cells = strip.stretch.cells;
  if (cells == 1 || strip.stretch.taps[0].low != strip.stretch.taps[1].low) {
    *to++ = *from++;
    --cells;
  }
  constexpr int64_t kBlock = 16 / sizeof(T);
  int64_t at = 0;
  // The compiler vectorizes a block, since its size is known and its copy overlaps nothing.
  for (; at + kBlock <= cells / 2; at += kBlock) {
    T block[kBlock];
    std::memcpy(block, from + at, sizeof block);
    for (int64_t cell = 0; cell < kBlock; ++cell)
      to[2 * (at + cell)] = to[2 * (at + cell) + 1] = block[cell];
  }
  for (; at < cells / 2; ++at) to[2 * at] = to[2 * at + 1] = from[at];
  if (cells % 2 != 0) to[cells - 1] = from[cells / 2];
}

}  // namespace

Step plan_bilinear_taps(TapGrid grid, const Microkernels* fast) {
  const Type type = grid.input.type;
  Bands bands(std::move(grid));
  if (fast != nullptr) return plan_fast_bilinear(std::move(bands), type, fast->resize);
  const auto visit = ir::dispatch<float, uint8_t, int8_t, int16_t>(
      type, []<class T>() { return &bilinear_reference<T>; });
  return plan_strips(std::move(bands), 10, visit);
}

Step plan_nearest_taps(TapGrid grid) {
  const int64_t width = ir::byte_width(grid.input.type);
  const int64_t bytes = grid.input.shape[3] * width;
  const bool doubles = std::ranges::all_of(
      grid.columns, [&](const Tap& tap) { return tap.low == (&tap - grid.columns.data()) / 2; });
  const auto copy = doubles && width == 4 && bytes == 4 ? double_cells<uint32_t>
                    : doubles && bytes == 1             ? double_cells<uint8_t>
                    : bytes > 64                        ? copy_cells<0>
                    : bytes > 32                        ? copy_cells<32>
                    : bytes > 16                        ? copy_cells<16>
                    : bytes > 8                         ? copy_cells<8>
                    : bytes > 4                         ? copy_cells<4>
                    : bytes == 4                        ? copy_cells<4, true>
                    : bytes > 1                         ? copy_cells<2>
                                                        : copy_cells<1>;
  // A strip from the same input row as the last one is a plain copy of it.
  const auto visit = [=, last = ColumnStrip{}](const ColumnStrip& strip) mutable {
    if (strip.low == last.low && strip.stretch.taps == last.stretch.taps) {
      std::memcpy(strip.out, last.out, strip.stretch.cells * bytes);
    } else {
      copy(strip, bytes);
      last = strip;
    }
  };
  Step step = plan_strips(Bands(std::move(grid)), static_cast<double>(width) / 8, visit);
  step.kernel = "resize_nearest";
  step.kind = Step::Kind::kMove;
  return step;
}

void sum_cells(const Microkernels* fast, const CellSums& sums, const float* input, float* output) {
  if (fast != nullptr) return fast->resize.sum_cells_f32(sums, input, output);
  for (int64_t cell = 0; cell < sums.cells; ++cell) {
    const std::span terms(sums.terms + cell * sums.terms_each, sums.terms_each);
    for (int64_t channel = 0; channel < sums.channels; ++channel) {
      float sum = 0;
      for (const WeightedCell& term : terms) {
        sum += input[term.cell * sums.stride + channel] * term.weight;
      }
      output[cell * sums.stride + channel] = sum;
    }
  }
}

double cubic_weight(double distance, double slope) {
  const double x = std::abs(distance);
  if (x <= 1) return ((slope + 2) * x - (slope + 3)) * x * x + 1;
  return x < 2 ? slope * (x - 1) * (x - 2) * (x - 2) : 0;
}

}  // namespace npu::cpu
