#include "ir/ops/detection.h"

#include <flatbuffers/flexbuffers.h>

#include <cmath>
#include <optional>

#include "formats/tflite/operator_reader.h"

namespace npu::tflite {
namespace {

// A custom operator's options, as a verified FlexBuffer map of numbers.
class NumberMap {
 public:
  explicit NumberMap(std::span<const std::byte> options) {
    constexpr size_t kMostBytes = 1 << 16;
    require(options.size() <= kMostBytes, "its options have ", options.size(), " bytes");
    // The copy is aligned, and ends in a zero because the verifier does not check that keys do.
    copy_ = Buffer::zeros(std::ssize(options) + 1);
    copy_bytes(copy_.data(), options.data(), std::ssize(options));
    const auto* bytes = copy_.data<uint8_t>();
    require(flexbuffers::VerifyBuffer(bytes, options.size()) &&
                flexbuffers::GetRoot(bytes, options.size()).IsMap(),
            "its options are not a sound FlexBuffer map");
    map_ = flexbuffers::GetRoot(bytes, options.size()).AsMap();
  }

  double number(const char* key, std::optional<double> otherwise = std::nullopt) const {
    const flexbuffers::Reference value = map_[key];
    if (value.IsNull() && otherwise) return *otherwise;
    require(value.IsNumeric() || value.IsBool(), "its options have no number for ", key);
    return value.AsDouble();
  }

  float real(const char* key, std::optional<double> otherwise = std::nullopt) const {
    return static_cast<float>(number(key, otherwise));
  }

  int64_t count(const char* key, std::optional<double> otherwise = std::nullopt) const {
    const double value = number(key, otherwise);
    require(std::abs(value) <= INT32_MAX, "its ", key, " is ", value);
    return static_cast<int64_t>(value);
  }

 private:
  Buffer copy_;
  flexbuffers::Map map_ = flexbuffers::Map::EmptyMap();
};

void import_detection(OperatorReader& reader) {
  const NumberMap options(reader.custom_options());
  // Some files declare the outputs with the inputs' type. TFLite gives floats regardless.
  for (const ir::ValueId id : reader.outputs()) {
    ir::Value& output = reader.subgraph().editor().change(id);
    require(!output.data, "its output ", quote(output.name), " is a constant");
    output.type = ir::Type::kF32;
    output.quantization = {};
  }
  reader.emit(ir::kDetect, ir::Detect{
                               .classes = options.count("num_classes"),
                               .most_detections = options.count("max_detections"),
                               .by_class = options.number("use_regular_nms", 0) != 0,
                               .most_per_class = options.count("detections_per_class", 100),
                               .classes_per_detection = options.count("max_classes_per_detection"),
                               .score_threshold = options.real("nms_score_threshold", 0),
                               .overlap_threshold = options.real("nms_iou_threshold"),
                               .y_scale = options.real("y_scale"),
                               .x_scale = options.real("x_scale"),
                               .height_scale = options.real("h_scale"),
                               .width_scale = options.real("w_scale"),
                           });
}

// This version does not return the scores.
void import_nms_v4(OperatorReader& reader) {
  require(reader.outputs().size() == 2, "it gives 2 outputs, not ", reader.outputs().size());
  reader.emit(ir::kNonMaxSuppression, reader.inputs(),
              {reader.output(0), reader.add({}), reader.output(1)});
}

}  // namespace

OperatorRows detection_operators() {
  return {
      {"NON_MAX_SUPPRESSION_V4", "f32", import_nms_v4},
      {"NON_MAX_SUPPRESSION_V5", "f32", import_as<ir::kNonMaxSuppression>},
      {"TFLite_Detection_PostProcess", "f32, u8, s8; a batch of 1", import_detection, true},
  };
}

}  // namespace npu::tflite
