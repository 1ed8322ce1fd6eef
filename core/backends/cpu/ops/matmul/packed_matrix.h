#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/ops/conv/spills.h"

namespace npu::cpu {

// The right operand of a GEMM, `depth` by `columns`, cut into panels for one microkernel. It is
// packed either at load, into the WeightCache, or during a run, into scratch memory.
class PackedMatrix {
 public:
  PackedMatrix() = default;
  // Describes the layout, and has no memory yet.
  PackedMatrix(const TileMicrokernel& kernel, int64_t depth, int64_t columns);

  // Chooses the microkernel for products that often have a single row, as those of a recurrent
  // layer do. Weights are kF32, or kS8 for int16 inputs. A null `fast` asks for the reference.
  static const TileMicrokernel& kernel_for_few_rows(const Microkernels* fast, Element weights,
                                                    int64_t columns);

  // These return the same layout over memory of bytes().
  PackedMatrix over(ir::Constant memory) const;
  PackedMatrix over(std::byte* scratch) const {
    return over({{scratch, static_cast<size_t>(bytes())}, nullptr});
  }
  // Returns some rows and columns of a packed matrix of floats. The first column opens a panel.
  PackedMatrix part(int64_t first_k, int64_t depth, int64_t first_column, int64_t columns) const;
  // Returns it packed from constants, which each hold an equal share of the columns, one column
  // after another. A null constant stands for zeros.
  PackedMatrix packed_from(std::span<const ir::Constant> parts, Element element,
                           WeightCache& cache) const;

  // Fills panels [first, end), by default all, from the whole of an unpacked matrix.
  void pack(const WeightBlock& whole, int64_t first = 0, int64_t end = INT64_MAX) const;

  // A kernel that multiplies bytes needs this for each panel, once it is packed.
  void sum_columns(int64_t panel) const { layout().sum_columns(memory_.data(), panel); }
  // Returns the tile with the depth of this matrix.
  Tile as_one_run(Tile tile) const;

  // Runs the microkernel on every panel. The tile has its input, output, offsets and epilogue.
  // Its `channels` are those of all the panels, or null for no bias.
  void multiply(Tile tile, int64_t output_element_bytes = 4) const;
  // Multiplies dense rows on the context's threads, and gives dense rows of f32 or s32
  // accumulators. Int16 inputs must be followed by kInputSlack readable elements.
  void multiply(const StepContext& context, const void* inputs, int64_t rows,
                void* accumulators) const;

  const TileMicrokernel& kernel() const { return *kernel_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t panels() const { return panels_; }
  int64_t bytes() const { return bytes_; }
  template <class T = std::byte>
  T* panel(int64_t index) const {
    return reinterpret_cast<T*>(memory_.data() + index * panel_bytes_);
  }
  int64_t columns_of(int64_t panel) const {
    return std::min<int64_t>(kernel_->columns, columns_ - panel * kernel_->columns);
  }

 private:
  PackedPanels layout() const {
    return {panels_, panel_bytes_, 1, kernel_->columns, kernel_->depth_multiple};
  }
  void run_panel(Tile& tile, int64_t index) const;

  const TileMicrokernel* kernel_ = nullptr;
  int64_t depth_ = 0;
  int64_t columns_ = 0;
  int64_t panels_ = 0;
  int64_t panel_bytes_ = 0;
  int64_t bytes_ = 0;
  ir::Constant memory_;
};

}  // namespace npu::cpu
