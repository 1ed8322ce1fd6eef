// MediaPipe's BlazeFace: for each anchor, a logit, and a box and keypoints in pixels from the
// centre of its cell. The palm detector has the same head.

#include "base/arithmetic.h"
#include "vision/heads/heads.h"

namespace npu::vision {
namespace {

struct BlazeLayer {
  int64_t stride;
  int64_t per_cell;
};

// Those of the short-range, back-camera or full-range model, whichever has so many anchors.
std::vector<BlazeLayer> find_blaze_layers(int64_t anchors, int64_t width, int64_t height) {
  const std::vector<BlazeLayer> kinds[] = {{{8, 2}, {16, 6}}, {{16, 2}, {32, 6}}, {{4, 1}}};
  for (const auto& layers : kinds) {
    int64_t count = 0;
    for (const auto [stride, per_cell] : layers) {
      count += ceil_div(width, stride) * ceil_div(height, stride) * per_cell;
    }
    if (count == anchors) return layers;
  }
  return {};
}

// The index of the logits, if there are two such outputs.
template <class Outputs>
std::optional<size_t> find_blaze_logits(const Outputs& outputs) {
  for (size_t logits = 0; logits < 2 && outputs.size() == 2; ++logits) {
    const ir::Shape& other = outputs[1 - logits].shape;
    if (other.rank() == 3 && other[2] >= 4 && other[2] % 2 == 0 &&
        is_table(outputs[logits].shape, other[1], 1)) {
      return logits;
    }
  }
  return std::nullopt;
}

}  // namespace

bool recognize_blazeface(const Evidence& model, Facts& found) {
  const auto logits = find_blaze_logits(model.outputs);
  if (!logits || model.shape(1 - *logits)[2] != 16) return false;
  const auto layers = find_blaze_layers(model.shape(0)[1], model.width, model.height);
  found.add_all("task=detect classes=1 keypoints=6,3", kStructure);
  found.add_labels({"face"}, "the blazeface family");
  if (layers.size() == 1) found.add("threshold", "0.6", "the blazeface family");
  return !layers.empty() && (model.probe == nullptr || model.ending(*logits) == Ending::kLinear);
}

Prediction decode_blazeface(const Decoding& decoding) {
  const int64_t width = decoding.transform.x.tensor;
  const int64_t height = decoding.transform.y.tensor;
  const auto logits = find_blaze_logits(decoding.outputs);
  const auto layers = find_blaze_layers(logits ? decoding.outputs[0].shape[1] : 0, width, height);
  if (!logits || layers.empty())
    decoding.refuse("[1,N,4+2K] and [1,N,1], with MediaPipe's anchors");
  const Output& offsets = decoding.outputs[1 - *logits];
  const int64_t fields = offsets.shape[2];
  Prediction prediction{.classes = 1};
  int64_t anchor = 0;
  for (const auto [stride, per_cell] : layers) {
    const int64_t columns = ceil_div(width, stride);
    for (int64_t index = 0; index < columns * ceil_div(height, stride) * per_cell;
         ++index, ++anchor) {
      const float score = sigmoid(decoding.outputs[*logits].at(anchor));
      if (!(score >= decoding.threshold)) continue;
      const int64_t row = index / per_cell / columns;
      const float x =
          (static_cast<float>(index / per_cell % columns) + 0.5F) * static_cast<float>(stride);
      const float y = (static_cast<float>(row) + 0.5F) * static_cast<float>(stride);
      const auto at = [&](int64_t field) { return offsets.at(anchor * fields + field); };
      Result& result = prediction.results.emplace_back(
          Result{0, score, box_around(x + at(0), y + at(1), at(2), at(3))});
      for (int64_t field = 4; field < fields; field += 2) {
        result.keypoints.insert(result.keypoints.end(), {x + at(field), y + at(field + 1), 1});
      }
    }
  }
  return prediction;
}

}  // namespace npu::vision
