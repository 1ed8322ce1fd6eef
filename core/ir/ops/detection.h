#pragma once

// Operators that choose the best of many overlapping boxes. A box is (top, left, bottom, right),
// and an overlap is an intersection over a union. Outputs have a fixed size, and end in zeros.

#include <cstdint>

#include "ir/op.h"

namespace npu::ir {

// Takes (boxes [n, 4], scores [n], the most to keep, overlap threshold, score threshold, optional
// sigma), and gives (indices, scores, count). A sigma above 0 also lowers the scores of boxes that
// overlap by less than the threshold. The lowest index wins a tie.
extern const Op kNonMaxSuppression;

// Takes (boxes [batch, n, 4], scores [batch, classes, n]) and optionally (the most to keep in each
// class, overlap threshold, score threshold). It gives s64 [count, 3], unlike the others here with
// no zeros after: a sample, a class and a box for each that is kept. An overlap that equals the
// threshold does not suppress.
struct ClassWiseNms {
  // A box is (x, y) of its centre, and then its width and height.
  bool boxes_are_centred = false;
};
NPU_FIELDS(ClassWiseNms, boxes_are_centred)
extern const Op kClassWiseNms;

// The last stage of a single-shot detector. It takes (box codes [1, n, 4 or more], class scores
// [1, n, classes], anchors [n, 4]), and gives f32 (boxes, classes, scores, count). Codes and
// anchors are (y, x, height, width). The scores may open with one more class, the background.
struct Detect {
  int64_t classes = 0;
  int64_t most_detections = 0;
  // Suppress within each class, instead of among the anchors by their best scores.
  bool by_class = false;
  // It applies only with by_class.
  int64_t most_per_class = 0;
  // Without by_class, each detection lists this many of its best classes.
  int64_t classes_per_detection = 1;
  float score_threshold = 0;
  float overlap_threshold = 0;
  // What the codes are divided by.
  float y_scale = 1;
  float x_scale = 1;
  float height_scale = 1;
  float width_scale = 1;
};
NPU_FIELDS(Detect, classes, most_detections, by_class, most_per_class, classes_per_detection,
           score_threshold, overlap_threshold, y_scale, x_scale, height_scale, width_scale)
extern const Op kDetect;

}  // namespace npu::ir
