// DETR: for each query, logits, and a centre and a size in fractions of the tensor. The original's
// logits take a softmax, and the last is for no object. Its descendants' each take a sigmoid.
// Ultralytics' RT-DETR joins the two: a box and the scores, or a box, a score and a class.

#include <algorithm>
#include <cmath>

#include "ir/ops/elementwise.h"
#include "ir/ops/normalize.h"
#include "ir/ops/reduce.h"
#include "ir/ops/sample.h"
#include "vision/grid.h"
#include "vision/heads/heads.h"

namespace npu::vision {
namespace {

// Whether the boxes come straight from a layer. Later models add each query's reference point.
bool has_plain_boxes(const Probe& probe, size_t output) {
  ir::ValueId id = probe.graph().outputs[output];
  for (int step = 0; step < 8; ++step) {
    const ir::Node* node = probe.writer(probe.origin(id));
    if (node == nullptr) break;
    id = node->input(0);
    if (node->op == &ir::kUnary) return probe.trace(id, 0).ending == Ending::kLinear;
  }
  return false;
}

Prediction decode_joined_queries(const Decoding& decoding) {
  const Output& output = decoding.outputs[0];
  const Grid grid{output.shape[1], output.shape[2], true};
  const bool has_chosen =
      grid.fields == 6 && (decoding.classes != 2 || decoding.gives_class_numbers);
  const auto fields =
      best_fields(output, grid, kBoxFields, has_chosen ? 5 : static_cast<int32_t>(grid.fields));
  Prediction prediction{.classes = has_chosen ? decoding.label_count : grid.fields - kBoxFields};
  for (int64_t query = 0; query < grid.anchors; ++query) {
    const auto at = [&](int64_t field) { return output.at(grid.place(query, field)); };
    const float index = has_chosen ? at(5) : static_cast<float>(fields[query] - kBoxFields);
    if (!(at(fields[query]) >= decoding.threshold && index >= 0 && index < 1e9F)) continue;
    prediction.results.push_back({std::lround(index), at(fields[query]),
                                  decoding.scaled(box_around(at(0), at(1), at(2), at(3)))});
  }
  return prediction;
}

}  // namespace

bool recognize_detr(const Evidence& model, Facts& found) {
  found.add("task", "detect", kStructure);
  if (model.stated.get("head") && model.outputs.size() == 1) {
    if (const auto labels = model.stated.get("labels")) found.add("classes", *labels, "its labels");
    // With two classes, both forms have six fields.
    if (model.ending(0, 5) != Ending::kSigmoid) found.add("class_numbers", "true", kStructure);
    found.add("threshold", "0.25", "Ultralytics' predictor");
    return model.shape(0).rank() == 3;
  }
  if (!model.uses(ir::kSoftmax) || model.outputs.size() < 2) return false;
  for (const size_t logits : {0, 1}) {
    const ir::Shape& shape = model.shape(logits);
    if (!is_table(shape, ir::kDynamic, ir::kDynamic) ||
        !is_table(model.shape(1 - logits), shape[1], 4) ||
        counts_cells(shape[1], model.width, model.height) ||
        model.ending(1 - logits) != Ending::kSigmoid) {
      continue;
    }
    found.add("scores", model.outputs[logits].name, kStructure);
    if (model.uses(ir::kTopK) || model.uses(ir::kSampleGrid) ||
        !has_plain_boxes(*model.probe, 1 - logits)) {
      // These differ in how they scale pixels, so that is left to be asked for.
      found.add("classes", cat(shape[2]), kStructure);
      found.add("activation", "sigmoid", kStructure);
      return model.ending(logits) == Ending::kLinear || model.ending(logits) == Ending::kUnknown;
    }
    found.add("classes", cat(shape[2] - 1), kStructure);
    found.add("activation", "softmax", kStructure);
    found.add_all("scaling=imagenet order=rgb trained_sides=800,1333", "the detr family");
    return model.ending(logits) == Ending::kLinear && shape[2] > 1;
  }
  return false;
}

Prediction decode_detr(const Decoding& decoding) {
  constexpr const char* kExpected = "logits of [1,N,C] and boxes of [1,N,4]";
  const auto& outputs = decoding.outputs;
  if (outputs.size() == 1 && is_table(outputs[0].shape, ir::kDynamic, ir::kDynamic) &&
      outputs[0].shape[2] > kBoxFields) {
    return decode_joined_queries(decoding);
  }
  if (outputs.size() < 2) decoding.refuse(kExpected);
  const bool has_boxes_first =
      decoding.named_scores() == &outputs[1] || !is_table(outputs[1].shape, ir::kDynamic, 4);
  const Output& logits = outputs[has_boxes_first ? 1 : 0];
  const Output& boxes = outputs[has_boxes_first ? 0 : 1];
  if (decoding.activation == Activation::kAuto) {
    fail(ErrorKind::kInvalidArgument, "what the logits take is not known; give the option ",
         "\"activation\" (softmax for DETR itself, and sigmoid for its descendants)");
  }
  const bool has_no_object = decoding.activation == Activation::kSoftmax;
  if (!is_table(logits.shape, ir::kDynamic, ir::kDynamic) ||
      !is_table(boxes.shape, logits.shape[1], 4) || (has_no_object && logits.shape[2] < 2)) {
    decoding.refuse(kExpected);
  }
  const int64_t fields = logits.shape[2];
  const int64_t classes = fields - (has_no_object ? 1 : 0);
  std::vector<float> scores = logits.reals();
  Prediction prediction{.classes = classes};
  for (int64_t query = 0; query < logits.shape[1]; ++query) {
    const std::span row(&scores[query * fields], fields);
    activate(row, decoding.activation);
    const auto at = [&](int64_t field) { return boxes.at(4 * query + field); };
    const int64_t best = std::ranges::max_element(row.first(classes)) - row.begin();
    // With sigmoids, a query may name several classes.
    for (int64_t index = 0; index < classes; ++index) {
      if (!(row[index] >= decoding.threshold) || (has_no_object && index != best)) continue;
      prediction.results.push_back(
          {index, row[index], decoding.scaled(box_around(at(0), at(1), at(2), at(3)))});
    }
  }
  return prediction;
}

}  // namespace npu::vision
