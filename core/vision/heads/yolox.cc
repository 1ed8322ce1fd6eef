// YOLOX: an anchor for each cell, with a box, an objectness and the classes. Its exporter leaves
// the box as an offset from the cell and the logarithm of a size, unless told to decode it.

#include <cmath>

#include "base/arithmetic.h"
#include "vision/heads/yolo.h"

namespace npu::vision {

bool recognize_yolox(const Evidence& model, Facts& found) {
  const auto yolo = YoloEvidence::find(model, 1);
  if (!yolo || model.outputs.size() != 1 || yolo->field(kBoxFields).ending != Ending::kSigmoid ||
      !yolo->explain_fields(kBoxFields + 1, found) || found.get("task") != "detect") {
    return false;
  }
  if (yolo->field(2).ending == Ending::kExponential) return yolo->explain_unit(found);
  found.add("boxes", "offsets", kStructure);
  return yolo->grid.has_anchors_first && yolo->field(0).ending == Ending::kLinear &&
         yolo->field(2).ending == Ending::kLinear && !yolo->is_placed();
}

Prediction decode_yolox(const Decoding& decoding) {
  if (!decoding.box_unit) {
    fail(ErrorKind::kInvalidArgument, "whether YOLOX has decoded its boxes is not known; give the ",
         "option \"boxes\" (offsets, or pixels if it has)");
  }
  YoloReader reader(decoding, 1, kBoxFields + 1);
  if (decoding.box_unit != Unit::kOffsets) {
    reader.add_objects([](int64_t, Result&) {});
    return reader.finish(decoding.box_unit);
  }
  const auto columns_at = [&](int64_t stride) {
    return ceil_div(decoding.transform.x.tensor, stride);
  };
  const auto cells_at = [&](int64_t stride) {
    return columns_at(stride) * ceil_div(decoding.transform.y.tensor, stride);
  };
  const int64_t cells = cells_at(8) + cells_at(16) + cells_at(32);
  if (reader.grid().anchors != cells && reader.grid().anchors != cells + cells_at(64)) {
    decoding.refuse(cat(cells, " anchors, for the strides 8, 16 and 32"));
  }
  reader.add_objects([&](int64_t anchor, Result& result) {
    int64_t stride = 8;
    int64_t cell = anchor;
    for (; cell >= cells_at(stride); stride *= 2) cell -= cells_at(stride);
    const int64_t row = cell / columns_at(stride);
    const auto step = static_cast<float>(stride);
    result.box =
        box_around((reader.at(anchor, 0) + static_cast<float>(cell % columns_at(stride))) * step,
                   (reader.at(anchor, 1) + static_cast<float>(row)) * step,
                   std::exp(reader.at(anchor, 2)) * step, std::exp(reader.at(anchor, 3)) * step);
  });
  return reader.finish(Unit::kPixels);
}

}  // namespace npu::vision
