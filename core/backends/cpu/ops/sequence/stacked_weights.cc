#include "backends/cpu/ops/sequence/stacked_weights.h"

#include <algorithm>
#include <type_traits>

#include "backends/cpu/microkernels/microkernels.h"
#include "base/arithmetic.h"

namespace npu::cpu {
namespace {

constexpr int64_t kPanelVectors = 4;

// For panels with one lane.
template <class Weight, class Sum>
void multiply_reference(const PanelProduct& product) {
  const auto* weights = static_cast<const Weight*>(product.panel);
  for (int64_t row = 0; row < product.rows; ++row) {
    for (int64_t column = 0; column < kPanelVectors; ++column) {
      std::conditional_t<std::is_integral_v<Sum>, int64_t, float> sum = 0;
      for (int64_t index = 0; index < product.depth; ++index) {
        sum += static_cast<Sum>(product.inputs[row * product.depth + index] *
                                weights[index * kPanelVectors + column]);
      }
      static_cast<Sum*>(product.sums)[row * product.sums_stride + column] = static_cast<Sum>(sum);
    }
  }
}

}  // namespace

StackedWeights::StackedWeights(std::span<const ir::Value> matrices, const Target& target)
    : lanes_(target.fast != nullptr ? target.fast->lstm.lanes : 1) {
  const ir::Value& last = matrices.back();
  if (!last.is_present()) return;
  const bool is_float = last.type == ir::Type::kF32;
  if (target.fast != nullptr) {
    multiply_ = is_float ? target.fast->lstm.multiply_f32 : target.fast->lstm.multiply_s8;
  } else {
    multiply_ = is_float ? multiply_reference<float, float> : multiply_reference<int8_t, int32_t>;
  }
  const int64_t panel_columns = kPanelVectors * lanes_;
  count_ = last.shape[0];
  depth_ = last.shape[1];
  stride_ = round_up(count_, lanes_);
  columns_ = round_up(stride_ * std::ssize(matrices), panel_columns);
  panels_ = Buffer::zeros(columns_ * depth_ * ir::byte_width(last.type));
  for (int64_t number = 0; number < std::ssize(matrices); ++number) {
    const ir::Value& matrix = matrices[number];
    if (!is_float) scales_.push_back(matrix.scale());
    for (int64_t row = 0; matrix.is_present() && row < count_; ++row) {
      const int64_t column = (number * stride_ + row) % panel_columns;
      const int64_t first = (number * stride_ + row - column) * depth_ +
                            (is_float ? column : column % lanes_ * kPanelVectors + column / lanes_);
      ir::dispatch<float, int8_t>(last.type, [&]<class T>() {
        for (int64_t index = 0; index < depth_; ++index) {
          panels_.data<T>()[first + index * panel_columns] =
              matrix.data->data<T>()[row * depth_ + index];
        }
      });
    }
  }
}

void StackedWeights::multiply(const StepContext& context, const float* inputs, int64_t rows,
                              void* sums) const {
  constexpr int64_t kTileRows = 16;
  const int64_t panel_columns = kPanelVectors * lanes_;
  const int64_t panels = columns_ / panel_columns;
  const int64_t panel_bytes = panels_.size() / panels;
  const int64_t tiles = ceil_div(rows, kTileRows);
  const auto cycles = static_cast<double>((2 + 2 * std::min(rows, kTileRows)) * depth_);
  context.parallel(panels * tiles, cycles, [&](int64_t begin, int64_t end, int /*lane*/) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t panel = tiles == 1 ? item : item / tiles;
      const int64_t row = (item - panel * tiles) * kTileRows;
      multiply_({inputs + row * depth_, std::min(rows - row, kTileRows), depth_,
                 panels_.data() + panel * panel_bytes,
                 static_cast<int32_t*>(sums) + row * columns_ + panel * panel_columns, columns_});
    }
  });
}

}  // namespace npu::cpu
