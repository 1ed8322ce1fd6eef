// YOLOv8, 9, 11 and 12: an anchor for each cell, with a centre, a size and a score for each class.

#include <algorithm>
#include <cmath>

#include "vision/heads/yolo.h"

namespace npu::vision {
namespace {

// Other heads have the same shape, so with nothing but shapes to go by, their signs are an error.
void refuse_lookalikes(const YoloReader& reader, const std::vector<int32_t>& fields,
                       float threshold) {
  const Grid& grid = reader.grid();
  const auto refuse = [&](const char* other) {
    fail(ErrorKind::kUnsupported, "the output ", quote(reader.output().name), " is ",
         reader.output(), ", which looks like ", other, "; give the options \"head\" and \"task\"");
  };
  int64_t high_scores = 0;
  int64_t angles = 0;
  for (int64_t anchor = 0; anchor < grid.anchors; ++anchor) {
    const float score = reader.at(anchor, fields[anchor]);
    high_scores += score > 0.5F && score <= 1.5F ? 1 : 0;
    const float last = reader.at(anchor, reader.scores_end() - 1);
    angles += last < -0.05F || (last > 0.5F && fields[anchor] == reader.scores_end() - 1) ? 1 : 0;
    if (score >= threshold && std::min(reader.at(anchor, 2), reader.at(anchor, 3)) < 0) {
      refuse("YOLOX's before decoding, with logarithms for sizes");
    }
  }
  // Normalized keypoints pass for scores, but are high all over the picture.
  const int64_t after_score = reader.scores_end() - kBoxFields - 1;
  if (after_score > 0 && after_score % 3 == 0 && high_scores > grid.anchors / 2) {
    refuse("a pose model's, with keypoints");
  }
  // So is an angle, unless it is negative, as no score is.
  if (reader.scores_end() > kBoxFields + 1 && angles > grid.anchors / 4) {
    refuse("an oriented model's, with an angle");
  }
}

}  // namespace

bool recognize_yolov8(const Evidence& model, Facts& found) {
  const auto yolo = YoloEvidence::find(model, 1);
  if (!yolo || !yolo->explain_fields(kBoxFields, found) || !yolo->explain_unit(found)) return false;
  if (model.states_task()) return true;
  if (model.probe == nullptr) {
    // YOLOX and YOLOv6 have their anchors first, and one field more for an objectness. Only the
    // count of classes, which is COCO's or that of the labels, rules them out.
    const int64_t classes = yolo->grid.fields - kBoxFields;
    const bool may_have_objectness = yolo->grid.has_anchors_first && model.outputs.size() == 1 &&
                                     model.stated.get("labels").value_or("80") != cat(classes);
    return !may_have_objectness && model.outputs.size() == (found.get("task") == "segment" ? 2 : 1);
  }
  if (!yolo->is_traced()) return model.stated.get("labels") == found.get("classes");
  // With no distance to its sides, a box has no width. Had it corners, this would be its right.
  const Element width = yolo->field(2);
  return yolo->field(kBoxFields).ending == Ending::kSigmoid &&
         width.ending != Ending::kExponential && std::abs(width.value) < yolo->field(0).value / 2;
}

Prediction decode_yolov8(const Decoding& decoding) {
  YoloReader reader(decoding, 1, kBoxFields);
  const std::vector<int32_t> fields = best_fields(reader.output(), reader.grid(), kBoxFields,
                                                  static_cast<int32_t>(reader.scores_end()));
  if (decoding.is_by_shapes) refuse_lookalikes(reader, fields, decoding.threshold);
  for (int64_t anchor = 0; anchor < reader.grid().anchors; ++anchor) {
    const float score = reader.at(anchor, fields[anchor]);
    if (score >= decoding.threshold) reader.add(anchor, fields[anchor] - kBoxFields, score);
  }
  return reader.finish(decoding.box_unit);
}

}  // namespace npu::vision
