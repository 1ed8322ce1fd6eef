#include <algorithm>
#include <cmath>

#include "vision/detect.h"

namespace npu::vision {
namespace {

// SSD gives fractions of the tensor, with y before x.
std::array<float, 4> ssd_box(const Transform& transform, float top, float left, float bottom,
                             float right) {
  const auto width = static_cast<float>(transform.x.tensor);
  const auto height = static_cast<float>(transform.y.tensor);
  return {left * width, top * height, right * width, bottom * height};
}

bool holds_boxes(const Output& output) {
  const ir::Shape& shape = output.shape;
  return shape.rank() >= 3 && shape[0] == 1 && output.elements() == shape[1] * 4 && shape[-1] == 4;
}

bool is_class_number(float value) {
  return value >= 0 && value < 1e9F && value == std::floor(value);
}

// TensorFlow 1 exports boxes, classes, scores and a count; 2 exports scores, boxes, a count and
// classes. So the shapes tell two of them, and the values or else that order tell the others.
std::optional<Candidates> read_postprocessed(const Detecting& request, float threshold) {
  const auto outputs = request.outputs;
  const auto boxes = std::ranges::find_if(outputs, holds_boxes);
  if (boxes == outputs.end()) return std::nullopt;
  const int64_t room = boxes->shape[1];
  std::vector<std::vector<float>> lists;
  std::optional<float> count;
  for (const Output& output : outputs) {
    if (output.shape == ir::Shape{1, room}) {
      lists.push_back(output.reals());
    } else if (output.elements() == 1) {
      count = output.reals().front();
    }
  }
  if (lists.size() != 2 || !count || !(*count >= 0)) return std::nullopt;
  const auto used = static_cast<int64_t>(std::min<double>(*count, static_cast<double>(room)));
  for (auto& list : lists) list.resize(used);
  if (boxes != outputs.begin()) std::swap(lists[0], lists[1]);
  if (!std::ranges::all_of(lists[0], is_class_number)) std::swap(lists[0], lists[1]);
  if (!std::ranges::all_of(lists[0], is_class_number)) return std::nullopt;

  Candidates found;
  const std::vector<float> sides = boxes->reals();
  for (int64_t index = 0; index < used; ++index) {
    if (!(lists[1][index] >= threshold)) continue;
    const float* box = &sides[4 * index];
    found.boxes.push_back({static_cast<int64_t>(lists[0][index]), lists[1][index],
                           ssd_box(request.transform, box[0], box[1], box[2], box[3])});
  }
  return found;
}

std::optional<Candidates> decode_anchored(const Detecting& request, float threshold,
                                          Options& options) {
  const size_t first = holds_boxes(request.outputs[0]) ? 0 : 1;
  const Output& offsets = request.outputs[first];
  const Output& scored = request.outputs[1 - first];
  if (!holds_boxes(offsets) || scored.shape.rank() != 3 || scored.shape[0] != 1 ||
      scored.shape[1] != offsets.shape[1] || scored.shape[2] < 2 || request.anchors.empty()) {
    return std::nullopt;
  }
  const int64_t anchors = offsets.shape[1];
  if (std::ssize(request.anchors) != 4 * anchors) {
    fail(ErrorKind::kInvalidInput, "the outputs are for ", anchors, " anchors, got ",
         request.anchors.size() / 4);
  }
  const int64_t columns = scored.shape[2];
  std::vector<float> scores = scored.reals();
  activate(scores, columns, take_activation(options), Activation::kSigmoid);
  const std::vector<float> moves = offsets.reals();

  // Column 0 is the background.
  Candidates found{.classes = columns - 1};
  for (int64_t index = 0; index < anchors; ++index) {
    const std::span row(&scores[index * columns + 1], columns - 1);
    const auto best = std::ranges::max_element(row);
    if (!(*best >= threshold)) continue;
    const float* anchor = &request.anchors[4 * index];
    const float* move = &moves[4 * index];
    const float y = anchor[0] + move[0] / 10 * anchor[2];
    const float x = anchor[1] + move[1] / 10 * anchor[3];
    const float down = std::exp(move[2] / 5) * anchor[2] / 2;
    const float across = std::exp(move[3] / 5) * anchor[3] / 2;
    found.boxes.push_back({best - row.begin(), *best,
                           ssd_box(request.transform, y - down, x - across, y + down, x + across)});
  }
  return found;
}

}  // namespace

std::optional<Candidates> decode_ssd(const Detecting& request, float threshold, Options& options) {
  if (request.outputs.size() == 4) return read_postprocessed(request, threshold);
  if (request.outputs.size() == 2) return decode_anchored(request, threshold, options);
  return std::nullopt;
}

}  // namespace npu::vision
