// torchvision's SSD, SSDLite, RetinaNet, FCOS and Faster R-CNN: for one picture, a list each of
// boxes in the tensor's pixels, scores and classes.

#include "ir/ops/elementwise.h"
#include "ir/ops/normalize.h"
#include "vision/heads/heads.h"

namespace npu::vision {
namespace {

// The index of each among the outputs.
struct ObjectLists {
  size_t boxes;
  size_t scores;
  size_t classes;
};

template <class Outputs, class IsWhole>
std::optional<ObjectLists> find_object_lists(const Outputs& outputs, IsWhole is_whole) {
  if (outputs.size() != 3 || outputs[0].shape.rank() != 2 ||
      !ir::compatible(outputs[0].shape[1], 4) || is_whole(outputs[1]) == is_whole(outputs[2])) {
    return std::nullopt;
  }
  for (const size_t list : {1, 2}) {
    const ir::Shape& shape = outputs[list].shape;
    if (shape.rank() != 1 || !ir::compatible(shape[0], outputs[0].shape[0])) return std::nullopt;
  }
  return is_whole(outputs[1]) ? ObjectLists{0, 2, 1} : ObjectLists{0, 1, 2};
}

std::optional<ObjectLists> find_object_lists(std::span<const Output> outputs) {
  return find_object_lists(outputs, [](const Output& output) { return output.holds_integers; });
}

// The softmax or the function of one number that the scores were picked from, or null.
const ir::Node* find_last_activation(const Probe& probe, ir::ValueId id) {
  for (int step = 0; step < 64; ++step) {
    const ir::Node* node = probe.writer(id);
    if (node == nullptr || is_learned(*node)) break;
    if (is_one_of(*node, {&ir::kSoftmax, &ir::kUnary})) return node;
    id = node->input(0);
  }
  return nullptr;
}

}  // namespace

bool lists_objects(std::span<const Output> outputs) {
  return find_object_lists(outputs).has_value();
}

bool recognize_torchvision(const Evidence& model, Facts& found) {
  const auto is_whole = [](const ir::Value& output) { return ir::is_integer(output.type); };
  const auto lists = find_object_lists(model.outputs, is_whole);
  if (model.probe == nullptr || !lists) return false;
  found.add("task", "detect", kStructure);
  // A softmax has a class for the background, and sigmoids need none.
  const ir::Node* activation =
      find_last_activation(*model.probe, model.probe->graph().outputs[lists->scores]);
  if (activation == nullptr) return false;
  if (activation->op == &ir::kSoftmax) found.add("first_class", "1", kStructure);
  return true;
}

Prediction decode_torchvision(const Decoding& decoding) {
  const auto lists = find_object_lists(decoding.outputs);
  if (!lists) decoding.refuse("boxes of [N,4], and then scores and whole classes of [N]");
  const Output& boxes = decoding.outputs[lists->boxes];
  // The labels of a model with no background are taken as they are.
  Prediction prediction{.classes = decoding.first_class == 0 ? decoding.label_count : std::nullopt};
  for (int64_t row = 0; row < boxes.shape[0]; ++row) {
    const float score = decoding.outputs[lists->scores].at(row);
    const float index =
        decoding.outputs[lists->classes].at(row) - static_cast<float>(decoding.first_class);
    if (!(score >= decoding.threshold && index >= 0 && index < 1e9F)) continue;
    const auto side = [&](int64_t field) { return boxes.at(4 * row + field); };
    prediction.results.push_back(
        {static_cast<int64_t>(index), score, {side(0), side(1), side(2), side(3)}});
  }
  return prediction;
}

}  // namespace npu::vision
