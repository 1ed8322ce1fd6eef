// MoveNet: a y, an x and a score for each of 17 keypoints, in fractions of the tensor. The model
// for one person gives [1,1,17,3]. That for six follows each one's with a box and a score.

#include <algorithm>
#include <cmath>

#include "vision/heads/heads.h"

namespace npu::vision {
namespace {

constexpr int64_t kBodyFields = 17 * 3;

bool is_one_person(const ir::Shape& shape) {
  return shape.rank() == 4 && shape.slice(1, 4) == ir::Shape{1, 17, 3};
}

bool is_six_people(const ir::Shape& shape) {
  return shape.rank() == 3 && shape.slice(1, 3) == ir::Shape{6, kBodyFields + 5};
}

// Its score is the mean of its keypoints', and its box holds those that pass.
void outline_person(Result& person, float threshold) {
  person.box = {INFINITY, INFINITY, -INFINITY, -INFINITY};
  for (int64_t at = 0; at < kBodyFields; at += 3) {
    const float* point = &person.keypoints[at];
    person.score += point[2] / 17;
    if (!(point[2] >= threshold)) continue;
    person.box = {
        std::min(person.box[0], point[0] - 0.5F), std::min(person.box[1], point[1] - 0.5F),
        std::max(person.box[2], point[0] + 0.5F), std::max(person.box[3], point[1] + 0.5F)};
  }
}

}  // namespace

bool recognize_movenet(const Evidence& model, Facts& found) {
  if (model.outputs.size() != 1 ||
      !(is_one_person(model.shape(0)) || is_six_people(model.shape(0)))) {
    return false;
  }
  found.add_all("task=pose classes=1 keypoints=17,3", kStructure);
  found.add_labels({"person"}, "the movenet family");
  return true;
}

Prediction decode_movenet(const Decoding& decoding) {
  const auto& outputs = decoding.outputs;
  if (outputs.size() != 1 ||
      !(is_one_person(outputs[0].shape) || is_six_people(outputs[0].shape))) {
    decoding.refuse("[1,1,17,3] or [1,6,56]");
  }
  const Output& output = outputs[0];
  const Box sizes = decoding.scaled({1, 1, 1, 1});
  Prediction prediction{Task::kPose, 1};
  for (int64_t row = 0; row < output.shape[1]; ++row) {
    const auto at = [&](int64_t field) { return output.at(row * output.shape[2] + field); };
    Result person;
    for (int64_t field = 0; field < kBodyFields; field += 3) {
      person.keypoints.insert(person.keypoints.end(),
                              {at(field + 1) * sizes[0], at(field) * sizes[1], at(field + 2)});
    }
    if (is_one_person(output.shape)) {
      outline_person(person, decoding.threshold);
    } else {
      person.box = decoding.scaled(
          {at(kBodyFields + 1), at(kBodyFields), at(kBodyFields + 3), at(kBodyFields + 2)});
      person.score = at(kBodyFields + 4);
    }
    if (person.score >= decoding.threshold) prediction.results.push_back(std::move(person));
  }
  return prediction;
}

}  // namespace npu::vision
