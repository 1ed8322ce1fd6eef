#include "ir/ops/detection.h"

#include <cmath>

#include "ir/ops/reduce.h"

namespace npu::ir {
namespace {

constexpr const char* kNmsRoles[] = {"its boxes",           "its scores",
                                     "its limit",           "its overlap threshold",
                                     "its score threshold", "its sigma"};

void nms_type(Operands& operands) {
  for (const int input : {0, 1, 3, 4, 5}) {
    if (operands.in[input].is_present()) {
      operands.supports(input, kNmsRoles[input], {Type::kF32});
    }
  }
  operands.requires_indices(2, kNmsRoles[2]);
  operands.gives(Type::kS32, 0);
  operands.gives(Type::kF32, 1);
  operands.gives(Type::kS32, 2);
}

void nms_shape(Operands& operands) {
  const Shape& boxes = operands.in[0].shape;
  const Shape& scores = operands.in[1].shape;
  require(scores.rank() == 1 && compatible(boxes, {scores[0], 4}),
          "its boxes and scores must be [n,4] and [n], got ", boxes, " and ", scores);
  for (const int input : {2, 3, 4, 5}) {
    if (operands.in[input].is_present()) {
      requires_one_number(operands.in[input], kNmsRoles[input]);
    }
  }
  int64_t most = kDynamic;
  if (const auto limit = operands.in[2].integers()) {
    most = limit->front();
    require(most >= 0, "its limit is ", most, " boxes");
  }
  operands.out[0].shape = operands.out[1].shape = {most};
  operands.out[2].shape = Shape();
}

void require_count(const char* what, int64_t count, int64_t least) {
  require(count >= least && count <= INT32_MAX, "its ", what, " is ", count, ", not between ",
          least, " and ", INT32_MAX);
}

void detect_type(Operands& operands) {
  constexpr const char* kRoles[] = {"its box codes", "its scores", "its anchors"};
  for (const int input : {0, 1, 2}) {
    operands.supports(input, kRoles[input], {Type::kF32, Type::kU8, Type::kS8});
    if (operands.in[input].type != Type::kF32) {
      require_per_tensor(operands.in[input], kRoles[input]);
    }
  }
  const auto& detect = operands.attributes<Detect>();
  require_count("number of classes", detect.classes, 1);
  require_count("limit of detections", detect.most_detections, 0);
  require_count("limit of classes for each detection", detect.classes_per_detection, 1);
  if (detect.by_class) require_count("limit of detections in a class", detect.most_per_class, 1);
  require(detect.overlap_threshold > 0 && detect.overlap_threshold <= 1,
          "its overlap threshold is ", detect.overlap_threshold, ", not above 0 and up to 1");
  for (const float scale :
       {detect.y_scale, detect.x_scale, detect.height_scale, detect.width_scale}) {
    require(std::isfinite(scale) && scale != 0, "a scale of its box codes is ", scale);
  }
  for (const int output : {0, 1, 2, 3}) operands.gives(Type::kF32, output);
}

void detect_shape(Operands& operands) {
  const auto& detect = operands.attributes<Detect>();
  operands.requires_rank(0, "its box codes", 3);
  const Shape& codes = operands.in[0].shape;
  const Shape& scores = operands.in[1].shape;
  const Shape& anchors = operands.in[2].shape;
  require(compatible(codes[0], 1) && (codes[2] == kDynamic || codes[2] >= 4),
          "its box codes must be [1,n,4 or more], got ", codes);
  require(compatible(scores, {1, codes[1], detect.classes}) ||
              compatible(scores, {1, codes[1], detect.classes + 1}),
          "its scores are ", scores, ", for box codes of ", codes, " and ", detect.classes,
          " classes");
  require(compatible(anchors, {codes[1], 4}), "its anchors are ", anchors, ", for box codes of ",
          codes);
  const int64_t places = detect.most_detections * detect.classes_per_detection;
  operands.out[0].shape = {1, places, 4};
  operands.out[1].shape = operands.out[2].shape = {1, places};
  operands.out[3].shape = {1};
}

void class_wise_nms_type(Operands& operands) {
  for (const int input : {0, 1, 2, 3, 4}) {
    if (!operands.in[input].is_present()) continue;
    operands.supports(input, kNmsRoles[input], {input == 2 ? Type::kS64 : Type::kF32});
  }
  operands.gives(Type::kS64);
}

void class_wise_nms_shape(Operands& operands) {
  const Shape& boxes = operands.in[0].shape;
  const Shape& scores = operands.in[1].shape;
  require(scores.rank() == 3 && compatible(boxes, {scores[0], scores[2], 4}),
          "its boxes and scores must be [batch,n,4] and [batch,classes,n], got ", boxes, " and ",
          scores);
  for (const int input : {2, 3, 4}) {
    if (operands.in[input].is_present()) {
      requires_one_number(operands.in[input], kNmsRoles[input]);
    }
  }
  operands.out[0].shape = {kDynamic, 3};
}

}  // namespace

const Op kNonMaxSuppression{
    .name = "non_max_suppression",
    .min_inputs = 5,
    .max_inputs = 6,
    .outputs = 3,
    .planned_inputs = input_mask({2}),
    .type_rule = nms_type,
    .shape_rule = nms_shape,
};

const Op kClassWiseNms{
    .name = "suppress_by_class",
    .min_inputs = 2,
    .max_inputs = 5,
    .sized_by_running = true,
    .type_rule = class_wise_nms_type,
    .shape_rule = class_wise_nms_shape,
};

const Op kDetect{
    .name = "detect",
    .min_inputs = 3,
    .outputs = 4,
    .type_rule = detect_type,
    .shape_rule = detect_shape,
};

}  // namespace npu::ir
