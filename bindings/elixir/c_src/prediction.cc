#include "prediction.h"

#include <array>

#include "tensor.h"

namespace nif {
namespace {

Term label_term(ErlNifEnv* env, const char* label) {
  return label == nullptr ? atom(env, "nil") : encode(env, label);
}

template <size_t Count>
Term float_tuple(ErlNifEnv* env, const float* numbers) {
  std::array<ERL_NIF_TERM, Count> items{};
  for (size_t index = 0; index < Count; ++index)
    items[index] = encode(env, double{numbers[index]}).raw;
  return {enif_make_tuple_from_array(env, items.data(), Count)};
}

// A copy, or nil if there is no data.
Term tensor_or_nil(ErlNifEnv* env, const void* data, npu_type type,
                   const std::vector<int64_t>& shape) {
  if (data == nullptr) return atom(env, "nil");
  return make_tensor(env, copy_to_binary(env, data, byte_size(type, shape)), type, shape);
}

Term make_detection(ErlNifEnv* env, const npu_result& result) {
  Map map = make_class(env, result.index, result.score, result.label);
  map.put("box", float_tuple<4>(env, result.box));
  if (result.has_angle != 0) map.put("angle", result.angle);
  std::vector<Term> keypoints(result.keypoint_count);
  for (size_t index = 0; index < keypoints.size(); ++index) {
    keypoints[index] = float_tuple<3>(env, result.keypoints + 3 * index);
  }
  if (!keypoints.empty()) map.put("keypoints", keypoints);
  if (result.mask == nullptr) return map.term();
  const auto [left, top, right, bottom] = result.mask_box;
  const Term pixels = tensor_or_nil(env, result.mask, NPU_TYPE_U8, {bottom - top, right - left});
  Map mask(env);
  mask.put("left", left).put("top", top).put("pixels", pixels).put("area", result.area);
  return map.put("mask", mask.term()).term();
}

Term make_segment(ErlNifEnv* env, const npu_result& result) {
  Map map(env);
  map.put("index", result.index).put("label", label_term(env, result.label));
  return map.put("area", result.area).term();
}

}  // namespace

Map make_class(ErlNifEnv* env, int32_t index, float score, const char* label) {
  return Map(env).put("index", index).put("score", score).put("label", label_term(env, label));
}

Term take_prediction(ErlNifEnv* env, npu_prediction* handle) {
  const auto owner = own<npu_prediction_release>(handle);
  npu_prediction_info info = NPU_INIT(npu_prediction_info);
  check(npu_prediction_describe(handle, &info));
  const std::string_view task = info.task;
  std::vector<Term> classes;
  std::vector<Term> detections;
  std::vector<Term> segments;
  for (size_t index = 0; index < info.result_count; ++index) {
    npu_result result = NPU_INIT(npu_result);
    check(npu_prediction_result(handle, index, &result));
    if (task == "classify") {
      classes.push_back(make_class(env, result.index, result.score, result.label).term());
    } else if (task == "semantic") {
      segments.push_back(make_segment(env, result));
    } else {
      detections.push_back(make_detection(env, result));
    }
  }
  const auto length = static_cast<int64_t>(info.embedding_count);
  return Map(env)
      .put("task", atom(env, task))
      .put("classes", classes)
      .put("detections", detections)
      .put("segments", segments)
      .put("embedding", tensor_or_nil(env, info.embedding, NPU_TYPE_F32, {length}))
      .put("class_map", tensor_or_nil(env, info.class_map, NPU_TYPE_S16, {info.height, info.width}))
      .term();
}

}  // namespace nif
