#pragma once

// What the YOLO heads share. Each anchor has a box, its scores, and then its extras: the weights of
// a mask, keypoints, or an angle.

#include "vision/grid.h"
#include "vision/heads/heads.h"

namespace npu::vision {

// A grid among a model's outputs. Its last anchor lies near the picture's far corner.
struct YoloEvidence {
  static std::optional<YoloEvidence> find(const Evidence& model, int64_t per_cell);

  Element field(int64_t index) const {
    return model.trace(output, grid.place(grid.anchors - 1, index));
  }
  bool is_traced() const { return field(0).ending > Ending::kConstant; }
  // Whether a cell's place is added to its box. A cell has up to three anchors.
  bool is_placed() const;
  // Adds the task, the classes, which start at `first_score`, and the extras. False if the fields
  // cannot be accounted for.
  bool explain_fields(int64_t first_score, Facts& found) const;
  // Adds the unit of boxes, if it can be told. False if the boxes are not placed on the picture.
  bool explain_unit(Facts& found) const;

  const Evidence& model;
  size_t output;
  Grid grid;
};

// The unit in which this x lies near the picture's right side.
std::optional<Unit> unit_of(const Evidence& model, Element x);
// Adds the task if there are prototypes, and returns how many there are.
int64_t explain_masks(const Evidence& model, Facts& found);

// Reads results from a grid.
class YoloReader {
 public:
  // `first_score` fields come before the classes. Finished boxes have 0 anchors to a cell.
  YoloReader(const Decoding& decoding, int64_t per_cell, int64_t first_score);

  const Output& output() const { return *output_; }
  const Grid& grid() const { return grid_; }
  float at(int64_t anchor, int64_t field) const { return output_->at(grid_.place(anchor, field)); }
  // The first field of the extras.
  int64_t scores_end() const { return scores_end_; }

  // With the anchor's extras, and its box as a centre and a size.
  Result& add(int64_t anchor, int64_t index, float score);
  // Adds each anchor whose objectness times its best class's score passes.
  void add_objects(FunctionRef<void(int64_t anchor, Result&)> adjust);
  // In the tensor's pixels.
  Prediction finish(std::optional<Unit> unit);

 private:
  std::optional<Unit> unit_of_bare_grid() const;

  const Decoding& decoding_;
  const Output* output_ = nullptr;
  Grid grid_{};
  int64_t first_score_;
  int64_t keypoints_ = 0;
  int64_t scores_end_ = 0;
  Prediction prediction_;
};

}  // namespace npu::vision
