// SSD with no post-processing: for each anchor, four offsets, and scores that open with the
// background's.

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "vision/grid.h"
#include "vision/heads/heads.h"

namespace npu::vision {
namespace {

// TensorFlow's generator of anchors. A cell has one for each ratio, and a square one whose scale is
// halfway to the next layer's. With the usual ratios, the first layer has three of its own instead.
class AnchorGenerator {
 public:
  AnchorGenerator(std::vector<float> strides, std::vector<float> scales, std::vector<float> ratios,
                  int64_t width, int64_t height) {
    const bool reduces_first = ratios.empty();
    if (strides.empty()) strides = {16, 32, 64, 128, 256, 512};
    if (scales.empty()) scales = {0.2F, 0.95F};
    if (ratios.empty()) ratios = {1, 2, 0.5F, 3, 1 / 3.0F};
    const size_t count = strides.size();
    if (std::ranges::min(strides) < 1 || std::ranges::max(strides) > 1e6F ||
        std::ranges::min(scales) <= 0 || std::ranges::min(ratios) <= 0 ||
        (scales.size() != 2 && scales.size() != count + 1)) {
      fail(ErrorKind::kInvalidArgument, "anchors need strides of 1 or more, scales and ratios ",
           "above 0, and either 2 scales or one more than there are strides");
    }
    const auto scale_of = [&](size_t layer) {
      if (scales.size() != 2 || count == 1) return scales[layer];
      const float share = static_cast<float>(layer) / static_cast<float>(count - 1);
      return layer == count ? 1 : scales[0] + (scales[1] - scales[0]) * share;
    };
    // Scales are shares of the shorter side.
    const auto shorter = static_cast<float>(std::min(width, height));
    for (size_t index = 0; index < count; ++index) {
      const auto stride = static_cast<int64_t>(strides[index]);
      Layer& layer = layers_.emplace_back(Layer{ceil_div(height, stride), ceil_div(width, stride)});
      const auto add = [&](float scale, float ratio) {
        layer.sizes.push_back({scale / std::sqrt(ratio) * shorter / static_cast<float>(height),
                               scale * std::sqrt(ratio) * shorter / static_cast<float>(width)});
      };
      if (index == 0 && reduces_first) {
        add(0.1F, 1);
        add(scale_of(0), 2);
        add(scale_of(0), 0.5F);
        continue;
      }
      for (const float ratio : ratios) add(scale_of(index), ratio);
      add(std::sqrt(scale_of(index) * scale_of(index + 1)), 1);
    }
  }

  int64_t count() const {
    int64_t total = 0;
    for (const Layer& layer : layers_) total += layer.count();
    return total;
  }

  // Its y, x, height and width.
  std::array<float, 4> at(int64_t index) const {
    const Layer* layer = layers_.data();
    for (; index >= layer->count(); ++layer) index -= layer->count();
    const int64_t cell = index / std::ssize(layer->sizes);
    const auto [height, width] = layer->sizes[index % std::ssize(layer->sizes)];
    const auto centre = [](int64_t place, int64_t cells) {
      return (static_cast<float>(place) + 0.5F) / static_cast<float>(cells);
    };
    return {centre(cell / layer->columns, layer->rows),
            centre(cell % layer->columns, layer->columns), height, width};
  }

 private:
  struct Layer {
    int64_t count() const { return rows * columns * std::ssize(sizes); }

    int64_t rows;
    int64_t columns;
    std::vector<std::array<float, 2>> sizes;
  };
  std::vector<Layer> layers_;
};

bool has_offsets_and_scores(const ir::Shape& offsets, const ir::Shape& scores) {
  return offsets.rank() >= 3 && offsets.is_fixed() && offsets[-1] == 4 &&
         offsets.elements(1, offsets.rank()) == 4 * offsets[1] &&
         is_table(scores, offsets[1], ir::kDynamic) && scores[2] >= 2;
}

}  // namespace

bool recognize_ssd_anchors(const Evidence& model, Facts& found) {
  if (model.outputs.size() != 2) return false;
  for (const size_t scores : {1, 0}) {
    const Ending ending = model.ending(scores);
    if (!has_offsets_and_scores(model.shape(1 - scores), model.shape(scores)) ||
        model.ending(1 - scores) != Ending::kLinear ||
        model.shape(scores)[1] != AnchorGenerator({}, {}, {}, model.width, model.height).count()) {
      continue;
    }
    // With three classes and no activation, nothing tells the scores from the offsets.
    if (ending == Ending::kLinear && model.shape(scores)[2] == 4) return false;
    found.add("task", "detect", kStructure);
    found.add("classes", cat(model.shape(scores)[2] - 1), kStructure);
    found.add("scores", model.outputs[scores].name, kStructure);
    found.add("activation", ending == Ending::kLinear ? "sigmoid" : "none", kStructure);
    found.add("anchor_strides", "16,32,64,128,256,512", kStructure);
    return ending == Ending::kLinear || ending == Ending::kSigmoid || ending == Ending::kSoftmax;
  }
  return false;
}

Prediction decode_ssd_anchors(const Decoding& decoding) {
  constexpr const char* kExpected = "offsets of [1,N,4] and scores of [1,N,1+C]";
  const auto& outputs = decoding.outputs;
  if (outputs.size() != 2) decoding.refuse(kExpected);
  const bool has_scores_first = decoding.named_scores() == outputs.data() ||
                                !has_offsets_and_scores(outputs[0].shape, outputs[1].shape);
  const Output& offsets = outputs[has_scores_first ? 1 : 0];
  const Output& scored = outputs[has_scores_first ? 0 : 1];
  if (!has_offsets_and_scores(offsets.shape, scored.shape)) decoding.refuse(kExpected);
  const Grid grid{scored.shape[1], scored.shape[2], true};
  const AnchorGenerator generator(decoding.anchor_strides, decoding.anchor_scales,
                                  decoding.anchor_ratios, decoding.transform.x.tensor,
                                  decoding.transform.y.tensor);
  const int64_t count =
      decoding.anchors.empty() ? generator.count() : std::ssize(decoding.anchors) / 4;
  if (count != grid.anchors) {
    fail(
        ErrorKind::kInvalidInput, "the outputs are for ", grid.anchors, " anchors, got ", count,
        R"(; give the option "anchors", or "anchor_strides", "anchor_scales" and "anchor_ratios")");
  }

  std::vector<float> scores = scored.reals();
  const Activation activation =
      settle_activation(decoding.activation, scored, Activation::kSigmoid);
  const std::vector<float> scales =
      decoding.offset_scales.empty() ? std::vector<float>{10, 10, 5, 5} : decoding.offset_scales;
  Prediction prediction{.classes = grid.fields - 1};
  for (int64_t index = 0; index < grid.anchors; ++index) {
    const std::span row(&scores[index * grid.fields], grid.fields);
    if (activation == Activation::kSoftmax) activate(row, activation);
    const auto best = std::ranges::max_element(row.subspan(1));
    const float score = activation == Activation::kSigmoid ? sigmoid(*best) : *best;
    if (!(score >= decoding.threshold)) continue;
    std::array<float, 4> anchor = decoding.anchors.empty() ? generator.at(index) : Box();
    if (!decoding.anchors.empty()) std::copy_n(&decoding.anchors[4 * index], 4, anchor.begin());
    // By its place in y, x, height and width.
    const auto offset = [&](int field) {
      const int stored = decoding.has_x_first ? field ^ 1 : field;
      return offsets.at(4 * index + stored) / scales[stored];
    };
    const Box box = box_around(anchor[1] + offset(1) * anchor[3], anchor[0] + offset(0) * anchor[2],
                               std::exp(offset(3)) * anchor[3], std::exp(offset(2)) * anchor[2]);
    prediction.results.push_back({best - row.begin() - 1, score, decoding.scaled(box)});
  }
  return prediction;
}

}  // namespace npu::vision
