// YOLO26, YOLOv10, and Ultralytics' exports with suppression inside: a row for each object, with
// its corners, its score, its class and its extras. An oriented box has a centre and a size.

#include <cmath>

#include "ir/ops/detection.h"
#include "ir/ops/indexing.h"
#include "ir/ops/movement.h"
#include "ir/ops/reduce.h"
#include "ir/ops/slice.h"
#include "vision/heads/yolo.h"

namespace npu::vision {
namespace {

constexpr int64_t kFinishedFields = kBoxFields + 2;

// The first and third fields of the last anchor, in the grid that the rows were picked from.
// They are unknown if there is none.
std::array<Element, 2> trace_picked_box(const Evidence& model, size_t output) {
  if (model.probe == nullptr) return {};
  const Probe& probe = *model.probe;
  ir::ValueId id = probe.graph().outputs[output];
  for (int step = 0; step < 64; ++step) {
    const ir::Shape& shape = probe.value(id).shape;
    if (shape.rank() >= 2 && shape.is_fixed() && shape[-1] >= kBoxFields &&
        counts_cells(shape[-2], model.width, model.height)) {
      const int64_t last = (shape[-2] - 1) * shape[-1];
      return std::array{probe.trace(id, last), probe.trace(id, last + 2)};
    }
    const ir::Node* node = probe.writer(id);
    if (node == nullptr) break;
    const bool picks =
        is_one_of(*node, {&ir::kConcatenate, &ir::kGather, &ir::kGatherElements, &ir::kGatherPlaces,
                          &ir::kPad, &ir::kSlice, &ir::kSplit, &ir::kBroadcast, &ir::kScatter});
    if (!picks && !relabels(*node)) break;
    id = node->inputs[node->op == &ir::kScatter ? 2 : 0];
  }
  return {};
}

}  // namespace

bool recognize_finished(const Evidence& model, Facts& found) {
  const size_t output = model.outputs.size() == 2 && model.shape(0).rank() == 4 ? 1 : 0;
  if (model.outputs.empty() || model.outputs.size() > 2 || model.shape(output).rank() != 3) {
    return false;
  }
  const auto [left, right] = trace_picked_box(model, output);
  const auto unit = unit_of(model, left);
  // If the rules lose count of the fields, the metadata alone tells them.
  const int64_t fields = model.shape(output)[2];
  const int64_t extras = fields - kFinishedFields - explain_masks(model, found);
  const bool picks =
      model.uses(ir::kTopK) || model.uses(ir::kClassWiseNms) || model.uses(ir::kNonMaxSuppression);
  const std::string task = model.stated.get("task").value_or("");
  if (task.empty()) {
    if (!picks || !unit || unit_of(model, right) != unit) return false;
    // COCO's keypoints.
    if (extras == 17 * 3) found.add_all("task=pose keypoints=17,3", kStructure);
    if (extras != 0 && extras != 17 * 3) return false;
  } else {
    const bool suits = task == "pose" ? extras > 0 : extras == (task == "oriented" ? 1 : 0);
    if ((!picks && !model.stated.get("head")) || (!suits && fields != ir::kDynamic)) return false;
    if (task == "pose" || task == "oriented") found.add("task", task, kStructure);
  }
  found.add("task", "detect", kStructure);
  if (const auto labels = model.stated.get("labels")) found.add("classes", *labels, "its labels");
  if (unit) found.add("boxes", kUnits[static_cast<int>(*unit)], kStructure);
  found.add("boxes", model.is_tflite && model.has_channels_last ? "normalized" : "pixels",
            "Ultralytics' exporter");
  return true;
}

Prediction decode_finished(const Decoding& decoding) {
  YoloReader reader(decoding, 0, kFinishedFields - 1);
  if (reader.scores_end() != kFinishedFields) {
    decoding.refuse("[1,N,6] and then the extras of its task, such as \"keypoints\"");
  }
  for (int64_t row = 0; row < reader.grid().anchors; ++row) {
    const float score = reader.at(row, kBoxFields);
    const float index = std::round(reader.at(row, kBoxFields + 1));
    if (!(score >= decoding.threshold && index >= 0 && index < 1e9F)) continue;
    Result& result = reader.add(row, static_cast<int64_t>(index), score);
    if (result.angle) continue;
    for (int side = 0; side < kBoxFields; ++side) result.box[side] = reader.at(row, side);
  }
  Prediction prediction = reader.finish(decoding.box_unit);
  prediction.classes = decoding.classes ? decoding.classes : decoding.label_count;
  return prediction;
}

}  // namespace npu::vision
