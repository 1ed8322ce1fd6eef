#pragma once

#include "vision/head.h"

namespace npu::vision {

#define NPU_HEAD(name)                                        \
  bool recognize_##name(const Evidence& model, Facts& found); \
  Prediction decode_##name(const Decoding& decoding)

NPU_HEAD(blazeface);
NPU_HEAD(classes);
NPU_HEAD(deeplab);
NPU_HEAD(detr);
NPU_HEAD(embedding);
NPU_HEAD(finished);
NPU_HEAD(movenet);
NPU_HEAD(ssd);
NPU_HEAD(ssd_anchors);
NPU_HEAD(torchvision);
NPU_HEAD(yolov5);
NPU_HEAD(yolov8);
NPU_HEAD(yolox);
NPU_HEAD(yunet);

#undef NPU_HEAD

// The best `k`, best first. Of two that score the same, the lower index comes first.
std::vector<Result> rank_classes(const Output& output, int64_t k, Activation activation);

// The length of a sample that has one axis longer than 1, or none; otherwise 0.
int64_t vector_length(const ir::Shape& shape);
// Whether an output is the model's own choice of classes, as from ArgMax or TopK.
bool is_ranking(const Evidence& model, size_t output);
// Whether an output is named as an embedding, or is scaled to unit length.
bool is_marked_as_embedding(const Evidence& model, size_t output);
// Whether an output is that, or is a long vector of pooled or activated features.
bool is_embedding(const Evidence& model, size_t output);
// Adds what an output would take if it held scores, as far as its ending tells.
void explain_activation(const Evidence& model, size_t output, bool is_lone, Facts& found);
// Whether the outputs are torchvision's lists of objects, which have no axis for a batch.
bool lists_objects(std::span<const Output> outputs);

// Whether a shape is [batch,rows,fields], where ir::kDynamic stands for any number.
inline bool is_table(const ir::Shape& shape, int64_t rows, int64_t fields) {
  return shape.rank() == 3 && shape[1] != 0 && shape[2] > 0 && ir::compatible(shape[1], rows) &&
         ir::compatible(shape[2], fields);
}

inline Box box_around(float x, float y, float width, float height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

}  // namespace npu::vision
