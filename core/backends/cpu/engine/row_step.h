#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "backends/cpu/engine/kernel.h"
#include "backends/cpu/engine/view.h"
#include "ir/ops/window.h"

namespace npu::cpu {

// The operands of a RowStep. The inputs are in the node's order, and weights need only `data`.
struct Views {
  std::array<View, 4> in;
  View out;
};

// Rows [first, last) of one image.
struct RowRange {
  int64_t image;
  int64_t first;
  int64_t last;
};

// A step that can compute any range of its output's rows, from and into strided memory. However the
// rows are split, the results are the same bytes.
//
// A subclass says how its output is cut into bands of rows, and each band into parts, and computes
// some parts of one band. The loops over bands, serial and parallel, are here.
class RowStep {
 public:
  virtual ~RowStep() = default;

  // These have the strides that the step is planned for, which at first are dense, and no data.
  const Views& layout() const { return layout_; }
  // Plans the step for other strides, which may change scratch_bytes(). Returns false, and changes
  // nothing, if its microkernel cannot take them.
  bool set_layout(const Views& layout);
  // Each thread needs this much scratch memory, aligned to kAlignment.
  int64_t scratch_bytes() const { return scratch_bytes_; }

  // Computes these rows on the calling thread. The views have the strides of layout().
  void rows(const Views& views, const RowRange& range, std::byte* scratch) const;
  // Returns the only rows that rows() reads, of each input that has rows.
  RowRange input_rows(const RowRange& range) const;

  // It tells how the output's rows read the input's.
  const ir::Sweep& window() const { return window_; }
  int64_t images() const { return grid_.images; }
  // Returns how many rows it likes to take at once, and a rough guess at the cost of one.
  int64_t band_rows() const;
  double cycles_per_row() const;

  // These return layout() over a node's inputs and output.
  Views views_of(const ir::Node& node, std::span<const Slot> slots) const;
  Views views_in(const StepContext& context) const {
    return views_of(context.node(), context.slots());
  }
  // Computes all the rows on the context's threads.
  virtual void run(const StepContext& context, const Views& views) const;

 protected:
  struct Grid {
    int64_t images = 0;
    int64_t rows = 0;
    // A band has at most so many rows.
    int64_t band = 1;
    int64_t parts = 1;
    // It is a rough guess at the cost of one part of one band.
    double cycles = 0;
    // Unless it is 0, the whole batch is one long line, to which each row adds so many pixels or
    // elements. Bands then count those, and ignore where rows end.
    int64_t row_length = 0;
    // Neighbouring bands of that line are given to compute() as one.
    bool joins_bands = false;
    // Each thread starts with the last rows of its share, which it has just written in the step
    // before and is likeliest to have in cache. That leaves the first ones there for the next step.
    bool goes_backward = false;
  };
  // Parts [first_part, end_part) of `count` rows from `first`.
  struct Band {
    int64_t image;
    int64_t first;
    int64_t count;
    int64_t first_part;
    int64_t end_part;
  };

  RowStep(const Views& layout, const ir::Sweep& window) : layout_(layout), window_(window) {}

  // Plans for the strides of `layout`, or returns false and changes nothing.
  virtual bool adapt(const Views& layout) = 0;
  // Is called on each thread's scratch memory before that is first given to compute().
  virtual void prepare(std::byte* /*scratch*/) const {}
  virtual void compute(const Views& views, const Band& band, std::byte* scratch) const = 0;

  Grid grid_;
  int64_t scratch_bytes_ = 0;

 private:
  Views layout_;
  ir::Sweep window_;
};

// Returns the step that runs all of the rows.
Step whole_step(std::shared_ptr<RowStep> rows, std::string kernel = {}, int64_t macs = 0);

}  // namespace npu::cpu
