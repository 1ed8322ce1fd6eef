// YuNet: at each of three strides, two scores, a box and five keypoints for each cell.

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "vision/heads/heads.h"

namespace npu::vision {
namespace {

// The indices of a stride's outputs. The two scores are multiplied, so their order is no matter.
struct YunetLevel {
  int64_t stride;
  int64_t columns;
  std::vector<size_t> scores;
  std::vector<size_t> boxes;
  std::vector<size_t> keypoints;
};

template <class Outputs>
std::vector<YunetLevel> find_yunet_levels(const Outputs& outputs, int64_t width, int64_t height) {
  std::vector<YunetLevel> levels;
  for (const int64_t stride : {8, 16, 32}) {
    YunetLevel& level = levels.emplace_back(YunetLevel{stride, ceil_div(width, stride)});
    const int64_t cells = level.columns * ceil_div(height, stride);
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (is_table(outputs[index].shape, cells, 1)) level.scores.push_back(index);
      if (is_table(outputs[index].shape, cells, 4)) level.boxes.push_back(index);
      if (is_table(outputs[index].shape, cells, 10)) level.keypoints.push_back(index);
    }
    if (level.scores.size() != 2 || level.boxes.size() != 1 || level.keypoints.size() != 1)
      return {};
  }
  return levels;
}

}  // namespace

bool recognize_yunet(const Evidence& model, Facts& found) {
  if (find_yunet_levels(model.outputs, model.width, model.height).empty()) return false;
  found.add_all("task=detect classes=1 keypoints=5,3", kStructure);
  found.add_labels({"face"}, "the yunet family");
  return true;
}

Prediction decode_yunet(const Decoding& decoding) {
  const auto& outputs = decoding.outputs;
  const auto levels =
      find_yunet_levels(outputs, decoding.transform.x.tensor, decoding.transform.y.tensor);
  if (levels.empty())
    decoding.refuse("two scores, a box and keypoints at the strides 8, 16 and 32");
  Prediction prediction{.classes = 1};
  for (const YunetLevel& level : levels) {
    const Output& boxes = outputs[level.boxes[0]];
    const Output& keypoints = outputs[level.keypoints[0]];
    const auto stride = static_cast<float>(level.stride);
    for (int64_t cell = 0; cell < boxes.shape[1]; ++cell) {
      const float score = std::sqrt(std::clamp(outputs[level.scores[0]].at(cell), 0.0F, 1.0F) *
                                    std::clamp(outputs[level.scores[1]].at(cell), 0.0F, 1.0F));
      if (!(score >= decoding.threshold)) continue;
      const int64_t row = cell / level.columns;
      const auto x = [&](float offset) {
        return (static_cast<float>(cell % level.columns) + offset) * stride;
      };
      const auto y = [&](float offset) { return (static_cast<float>(row) + offset) * stride; };
      Result& result = prediction.results.emplace_back(
          Result{0, score,
                 box_around(x(boxes.at(4 * cell)), y(boxes.at(4 * cell + 1)),
                            std::exp(boxes.at(4 * cell + 2)) * stride,
                            std::exp(boxes.at(4 * cell + 3)) * stride)});
      for (int64_t at = 10 * cell; at < 10 * cell + 10; at += 2) {
        result.keypoints.insert(result.keypoints.end(),
                                {x(keypoints.at(at)), y(keypoints.at(at + 1)), 1});
      }
    }
  }
  return prediction;
}

}  // namespace npu::vision
