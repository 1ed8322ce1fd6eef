#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/ops/matmul/head_matrices.h"
#include "ir/ops/attention.h"

namespace npu::cpu {

// A rotary embedding, with the layouts of its two tables.
class Rotation {
 public:
  Rotation() = default;
  Rotation(const ir::Rotate& rotate, int64_t width, const HeadMatrices& cosines,
           const HeadMatrices& sines)
      : cosines_(cosines),
        sines_(sines),
        width_(width),
        pairs_((rotate.turned != 0 ? rotate.turned : width) / 2),
        step_(rotate.is_interleaved ? 2 : 1),
        partner_(rotate.is_interleaved ? 1 : pairs_),
        has_full_tables_(rotate.has_full_tables) {}

  // Turns one row. The tables are given whole.
  void turn(const float* x, const float* cosines, const float* sines, int64_t head, int64_t row,
            float* out) const {
    cosines += cosines_.at(head, row);
    sines += sines_.at(head, row);
    const int64_t cosine_stride = cosines_.column_stride();
    const int64_t sine_stride = sines_.column_stride();
    const int64_t entry_step = has_full_tables_ ? step_ : 1;
    const int64_t entry_partner = has_full_tables_ ? partner_ : 0;
    const float* other_cosines = cosines + entry_partner * cosine_stride;
    const float* other_sines = sines + entry_partner * sine_stride;
    for (int64_t at = 0, entry = 0; at < pairs_ * step_; at += step_, entry += entry_step) {
      const float first = x[at];
      const float second = x[at + partner_];
      out[at] = first * cosines[entry * cosine_stride] - second * sines[entry * sine_stride];
      out[at + partner_] =
          second * other_cosines[entry * cosine_stride] + first * other_sines[entry * sine_stride];
    }
    std::copy(x + 2 * pairs_, x + width_, out + 2 * pairs_);
  }

 private:
  HeadMatrices cosines_;
  HeadMatrices sines_;
  int64_t width_ = 0;
  int64_t pairs_ = 0;
  // These lead from a pair's first element to the next pair's, and to its own second.
  int64_t step_ = 0;
  int64_t partner_ = 0;
  bool has_full_tables_ = false;
};

}  // namespace npu::cpu
