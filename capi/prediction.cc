#include <deque>
#include <utility>

#include "runtime/predict.h"
#include "vision/prepare.h"
#include "vision_arguments.h"

using namespace npu;
using namespace npu::capi;

struct npu_prediction {
  // Copies the labels that the results point at.
  explicit npu_prediction(vision::Prediction given) : prediction(std::move(given)) {
    for (vision::Result& result : prediction.results) {
      if (result.label != nullptr) result.label = labels.emplace_back(result.label).c_str();
    }
  }

  vision::Prediction prediction;
  std::deque<std::string> labels;
};

npu_status npu_vision_decode(const npu_vision_outputs* outputs, const npu_transform* transform,
                             const npu_option* options, size_t option_count,
                             npu_prediction** out_prediction) {
  return guard([&] {
    npu_prediction*& result = NPU_REQUIRED(out_prediction);
    GivenOutputs given(outputs, to_options(options, option_count));
    result =
        new npu_prediction(vision::decode(std::move(given.decodable), to_transform(transform)));
  });
}

npu_status npu_vision_predict(npu_graph* graph, const npu_frame* frame, const npu_option* options,
                              size_t option_count, int64_t timeout_ns,
                              npu_prediction** out_prediction) {
  return guard([&] {
    npu_prediction*& result = NPU_REQUIRED(out_prediction);
    const auto& model = NPU_REQUIRED(graph).graph;
    runtime::Predicting request{.frame = to_frame(frame), .timeout_ns = timeout_ns};
    // This checks them.
    to_options(options, option_count);
    for (const auto& [key, value] : std::span(options, option_count)) {
      if (std::string_view(key) == "label") {
        request.labels.push_back(value);
        continue;
      }
      const bool is_head = std::string_view(key) == "head";
      if (is_head) request.preparing.add(key, value);
      (vision::is_for_preparing(key, value) ? request.preparing : request.decoding).add(key, value);
    }
    result = new npu_prediction(runtime::predict(model, request));
  });
}

void npu_prediction_release(npu_prediction* prediction) { delete prediction; }

npu_status npu_prediction_describe(const npu_prediction* prediction,
                                   npu_prediction_info* out_info) {
  return guard([&] {
    const vision::Prediction& whole = NPU_REQUIRED(prediction).prediction;
    write_struct(npu_prediction_info{.task = vision::name_of(whole.task),
                                     .result_count = whole.results.size(),
                                     .embedding = whole.embedding.data(),
                                     .embedding_count = whole.embedding.size(),
                                     .class_map = whole.class_map.data<int16_t>(),
                                     .width = static_cast<int32_t>(whole.width),
                                     .height = static_cast<int32_t>(whole.height)},
                 out_info, "out_info");
  });
}

npu_status npu_prediction_result(const npu_prediction* prediction, size_t index,
                                 npu_result* out_result) {
  return guard([&] {
    const vision::Prediction& whole = NPU_REQUIRED(prediction).prediction;
    const vision::Result& found = item_at(whole.results, index, "result", "the prediction");
    npu_result result{.label = found.label,
                      .index = static_cast<int32_t>(found.index),
                      .score = found.score,
                      .box = {found.box[0], found.box[1], found.box[2], found.box[3]},
                      .has_angle = found.angle ? 1 : 0,
                      .angle = found.angle.value_or(0),
                      .keypoints = found.keypoints.data(),
                      .keypoint_count = found.keypoints.size() / 3,
                      .area = static_cast<size_t>(found.area)};
    if (!whole.masks.empty()) {
      const vision::Mask& mask = whole.masks[index];
      result.mask = mask.pixels.data<uint8_t>();
      std::ranges::copy(
          std::array{mask.left, mask.top, mask.left + mask.width, mask.top + mask.height},
          result.mask_box);
    }
    write_struct(result, out_result, "out_result");
  });
}
