// DeepLab, and other semantic segmentation: a map of the picture, with a score for each class, the
// number of the best class, or one score for the foreground.

#include <algorithm>
#include <cmath>

#include "ir/ops/movement.h"
#include "ir/ops/resize.h"
#include "vision/grid.h"
#include "vision/heads/heads.h"
#include "vision/masks.h"

namespace npu::vision {
namespace {

bool ends_in_resize(const Probe& probe) {
  ir::ValueId id = probe.origin(probe.graph().outputs[0]);
  if (const ir::Node* node = probe.writer(id); node != nullptr && node->op == &ir::kTranspose) {
    id = probe.origin(node->inputs[0]);
  }
  const ir::Node* node = probe.writer(id);
  return node != nullptr && node->op == &ir::kResize;
}

}  // namespace

bool recognize_deeplab(const Evidence& model, Facts& found) {
  // torchvision's have an auxiliary output of the same shape.
  const auto differs = [&](const ir::Value& output) { return output.shape != model.shape(0); };
  if (model.probe == nullptr || model.outputs.empty() ||
      std::ranges::any_of(model.outputs, differs)) {
    return false;
  }
  const auto map = MapShape::of(model.shape(0), model.width, model.height);
  if (!map || std::min(map->rows, map->columns) < 8) return false;
  const Ending ending = model.ending(0);
  found.add("task", "semantic", kStructure);
  if (map->channels == 1) {
    const bool is_numbers =
        ending == Ending::kArgMax || (model.states_task() && model.shape(0).rank() == 3);
    if (is_numbers) found.add("class_numbers", "true", kStructure);
    explain_activation(model, 0, true, found);
    if (model.states_task()) found.add("activation", "none", kStructure);
    return is_numbers || model.states_task() ||
           (ending == Ending::kSigmoid && 2 * map->columns >= model.width);
  }
  found.add("classes", cat(map->channels), kStructure);
  if (model.states_task() || model.stated.get("labels") == cat(map->channels)) {
    // A pose model's heat maps have labels too.
    return model.states_task() || ending != Ending::kSigmoid;
  }
  if (model.shape(0).rank() != 4 || 16 * map->columns < model.width) return false;
  if (ending == Ending::kSoftmax || ending == Ending::kLogSoftmax) return true;
  // A smaller map may be features or heat maps. Three channels may be a picture, but a model that
  // paints one does not blur it with a last resize.
  return ending == Ending::kLinear &&
         ((map->columns == model.width && map->channels != 3) || ends_in_resize(*model.probe) ||
          model.outputs[0].name == "logits");
}

Prediction decode_deeplab(const Decoding& decoding) {
  const Transform& transform = decoding.transform;
  const auto map = decoding.outputs.empty() ? std::nullopt
                                            : MapShape::of(decoding.outputs[0].shape,
                                                           transform.x.tensor, transform.y.tensor);
  if (!map || map->channels > INT16_MAX) decoding.refuse("a map with the proportions of the input");
  const Output& output = decoding.outputs[0];
  std::vector<int16_t> cells(map->rows * map->columns);
  if (map->channels > 1) {
    // Negative f16 are not in the order of their bits.
    const std::vector<float> reals =
        output.type == ir::Type::kF16 ? output.reals() : std::vector<float>();
    const ir::Typespec spec{ir::Type::kF32, output.shape};
    const Output scores =
        reals.empty() ? output : Output(output, reals.data(), spec.byte_size(), spec);
    const Grid grid{std::ssize(cells), map->channels, !map->is_planar};
    std::ranges::copy(best_fields(scores, grid, 0, static_cast<int32_t>(map->channels)),
                      cells.begin());
    Prediction prediction = paint_classes(cells, *map, transform);
    prediction.classes = map->channels;
    return prediction;
  }
  const std::vector<float> reals = output.reals();
  if (output.holds_integers || decoding.gives_class_numbers) {
    std::ranges::transform(reals, cells.begin(), [](float index) {
      return static_cast<int16_t>(index >= 0 && index < INT16_MAX ? index + 0.5F : -1);
    });
    Prediction prediction = paint_classes(cells, *map, transform);
    prediction.classes = decoding.label_count;
    return prediction;
  }
  const float level = decoding.threshold;
  const bool has_logits =
      require_activation(decoding.activation, output, Activation::kSigmoid) != Activation::kNone;
  Prediction prediction =
      paint_foreground(reals, has_logits ? std::log(level / (1 - level)) : level, *map, transform);
  prediction.classes = 2;
  return prediction;
}

}  // namespace npu::vision
