#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/ops/conv/packing.h"
#include "backends/cpu/ops/conv/spills.h"

namespace npu::cpu {

// Evenly spaced taps along one axis of a window.
struct Taps {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 1;
  // They stand for a window that meets no weight, and are packed as zeros.
  bool are_zero = false;
};

// The taps by which a transposed convolution reaches the outputs of one phase, those whose padded
// position leaves `phase` when divided by the stride. In this order they are an ordinary window.
Taps phase_taps(int64_t kernel, int64_t stride, int64_t phase);

// Some taps of a convolution's weights, packed into panels for one microkernel.
class Filter {
 public:
  struct Panel {
    // The first input channel that it reads, and the first output channel that it writes.
    int64_t input_channel;
    int64_t output_channel;
    int64_t columns;
  };

  struct Form {
    const TileMicrokernel* kernel;
    bool is_depthwise;
    int64_t groups;
    // The taps of a row of the window are neighbours in memory, and so make one run.
    bool joins_columns;
    // Under a wide dilation, each tap gets a staged copy of its own, as in an im2col matrix.
    bool stages_taps_apart;
    bool spills_weights;
    // If it is not null, the weights are packed as its terms.
    const ExactWinogradMicrokernel* winograd = nullptr;

    const char* name() const { return winograd != nullptr ? winograd->name : kernel->name; }
    // An int8 kernel reads the input with its zero point, where an int16 kernel reads it centred.
    bool multiplies_int8() const { return kernel->takes_bytes; }
  };

  // Without a cache it holds no weights, and the caller packs those of each run with pack_panel().
  Filter(const ir::Operands& operands, const Form& form, Taps rows, Taps columns,
         WeightCache* cache);

  static std::vector<Panel> cut_into_panels(const Form& form, const WeightLayout& layout);

  const Form& form() const { return form_; }
  const Taps& rows() const { return rows_; }
  const Taps& columns() const { return columns_; }
  int64_t runs() const { return rows_.count * (form_.joins_columns ? 1 : columns_.count); }
  int64_t run_length() const { return run_length_; }
  // Returns where each run starts, given how far apart the window's rows and columns are in memory.
  std::vector<int32_t> run_offsets(int64_t row_step, int64_t column_step) const;
  int64_t panel_bytes() const { return panel_bytes_; }
  const std::byte* packed() const { return packed_.data(); }
  void pack_panel(const std::byte* weights, const Panel& panel, std::byte* to) const;
  const PackedPanels& panels() const { return panels_; }

 private:
  Buffer pack(const std::byte* weights) const;

  Form form_;
  WeightLayout layout_;
  ir::Type weight_type_;
  int32_t weight_zero_point_;
  Taps rows_;
  Taps columns_;
  int64_t run_length_;
  int64_t panel_bytes_;
  PackedPanels panels_;
  ir::Constant packed_;
};

}  // namespace npu::cpu
