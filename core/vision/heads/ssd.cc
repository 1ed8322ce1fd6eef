// SSD with TensorFlow's post-processing: boxes, classes, scores and a count.

#include <algorithm>
#include <cmath>

#include "ir/ops/detection.h"
#include "vision/heads/heads.h"

namespace npu::vision {
namespace {

// The index of each among the outputs.
struct SsdOutputs {
  size_t boxes;
  size_t count;
  // The classes and the scores, in the model's order.
  std::vector<size_t> lists;
};

template <class Outputs>
std::optional<SsdOutputs> find_ssd_outputs(const Outputs& outputs) {
  const auto boxes = std::ranges::find_if(
      outputs, [](const ir::Value& output) { return is_table(output.shape, ir::kDynamic, 4); });
  if (outputs.size() != 4 || boxes == outputs.end()) return std::nullopt;
  SsdOutputs found{static_cast<size_t>(boxes - outputs.begin()), outputs.size()};
  for (size_t index = 0; index < outputs.size(); ++index) {
    const ir::Shape& shape = outputs[index].shape;
    if (shape.rank() == 2 && shape[1] == boxes->shape[1] && found.lists.size() < 2) {
      found.lists.push_back(index);
    } else if (shape.has_rank() && shape.rank() <= 2 && shape.elements() <= 1) {
      found.count = index;
    }
  }
  return found.lists.size() == 2 && found.count < 4 ? std::optional(found) : std::nullopt;
}

bool is_class_number(float value) {
  return value >= 0 && value < 1e9F && value == std::floor(value);
}

}  // namespace

bool recognize_ssd(const Evidence& model, Facts& found) {
  const auto ssd = find_ssd_outputs(model.outputs);
  if (!ssd) return false;
  found.add("task", "detect", kStructure);
  if (model.probe == nullptr) return true;
  for (const size_t list : ssd->lists) {
    const std::string& name = model.outputs[list].name;
    const ir::ValueId id = model.probe->origin(model.probe->graph().outputs[list]);
    const ir::Node* node = model.probe->writer(id);
    const bool is_detect = node != nullptr && node->op == &ir::kDetect;
    // A conversion to ONNX keeps only that operator's name.
    if (is_detect ? id == node->outputs[2] : name == "TFLite_Detection_PostProcess:2") {
      found.add("scores", name, kStructure);
      return true;
    }
    // The Object Detection API's own post-processing, which counts the background.
    if (name.starts_with("detection_scores") && !is_detect) {
      found.add("scores", name, kStructure);
      found.add("first_class", "1", kStructure);
      return true;
    }
  }
  return false;
}

Prediction decode_ssd(const Decoding& decoding) {
  constexpr const char* kExpected = "boxes of [1,N,4], classes and scores of [1,N], and a count";
  const auto& outputs = decoding.outputs;
  const auto ssd = find_ssd_outputs(outputs);
  if (!ssd || outputs[ssd->count].elements() != 1) decoding.refuse(kExpected);
  const float count = outputs[ssd->count].at(0);
  if (!(count >= 0)) decoding.refuse(kExpected);
  const Output& boxes = outputs[ssd->boxes];
  const auto used =
      static_cast<int64_t>(std::min<double>(count, static_cast<double>(boxes.shape[1])));
  std::vector<float> classes = outputs[ssd->lists[0]].reals();
  std::vector<float> scores = outputs[ssd->lists[1]].reals();
  classes.resize(used);
  scores.resize(used);
  if (const Output* named = decoding.named_scores()) {
    if (named == &outputs[ssd->lists[0]]) std::swap(classes, scores);
  } else {
    // TensorFlow 1 exports boxes, classes, scores and a count; 2 exports scores, boxes, a count and
    // classes. Any other order shows in classes that are not whole.
    if (ssd->boxes != 0) std::swap(classes, scores);
    if (!std::ranges::all_of(classes, is_class_number)) std::swap(classes, scores);
  }
  if (!std::ranges::all_of(classes, is_class_number)) decoding.refuse(kExpected);

  Prediction prediction;
  for (int64_t row = 0; row < used; ++row) {
    const int64_t index = static_cast<int64_t>(classes[row]) - decoding.first_class;
    if (!(scores[row] >= decoding.threshold) || index < 0) continue;
    const auto side = [&](int64_t field) { return boxes.at(4 * row + field); };
    prediction.results.push_back(
        {index, scores[row], decoding.scaled({side(1), side(0), side(3), side(2)})});
  }
  return prediction;
}

}  // namespace npu::vision
