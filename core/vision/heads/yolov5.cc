// YOLOv5 and 7: three anchors for each cell, with a centre, a size, an objectness and the classes.
// YOLOv6 has one, whose objectness is always 1.

#include "vision/heads/yolo.h"

namespace npu::vision {

bool recognize_yolov5(const Evidence& model, Facts& found) {
  for (const int64_t per_cell : {3, 1}) {
    const auto yolo = YoloEvidence::find(model, per_cell);
    if (!yolo) continue;
    const Element objectness = yolo->field(kBoxFields);
    const bool is_yolov6 =
        yolo->is_traced() && objectness.ending == Ending::kConstant && objectness.value == 1;
    const bool is_yolov5 = !yolo->is_traced() || objectness.ending == Ending::kSigmoid;
    return (per_cell == 3 ? is_yolov5 : is_yolov6) && yolo->grid.has_anchors_first &&
           yolo->explain_fields(kBoxFields + 1, found) && yolo->explain_unit(found);
  }
  return false;
}

Prediction decode_yolov5(const Decoding& decoding) {
  YoloReader reader(decoding, 3, kBoxFields + 1);
  reader.add_objects([](int64_t, Result&) {});
  return reader.finish(decoding.box_unit);
}

}  // namespace npu::vision
