#include "vision/decode.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/printable.h"
#include "metadata/label_text.h"
#include "vision/head.h"
#include "vision/heads/heads.h"
#include "vision/masks.h"
#include "vision/suppress.h"

namespace npu::vision {
namespace {

constexpr int64_t kMostCount = INT32_MAX;
constexpr const char* kAnchorLayouts[] = {"anchors_last", "anchors_first"};
constexpr const char* kOffsetOrders[] = {"yxhw", "xywh"};

// "auto" is what is known, if anything is.
Activation take_activation(Settings& settings) {
  const auto given = settings.take_choice<Activation>("activation", kActivations);
  const auto known = settings.known.get("activation");
  if (given != Activation::kAuto || !known) return given.value_or(Activation::kAuto);
  return static_cast<Activation>(settings.index_of("activation", *known, kActivations));
}

void take_sample(Decodable& given) {
  const auto sample = given.settings.given.take_integer("sample", 0, kMostCount);
  if (!sample || (sample == 0 && lists_objects(given.outputs))) return;
  for (Output& output : given.outputs) output.choose_sample(*sample);
}

void require_one_sample(std::span<const Output> outputs) {
  if (outputs.empty() || lists_objects(outputs)) return;
  if (outputs[0].shape.rank() > 1 && outputs[0].shape[0] > 1) {
    fail(ErrorKind::kUnsupported, "the output ", quote(outputs[0].name), " is ", outputs[0],
         ", and a head's first axis is a batch, of which one sample is decoded at a time; if it ",
         "is a batch, give the option \"sample\" or a transform for each");
  }
  for (const Output& output : outputs) {
    if (output.shape.rank() == 0 || output.shape[0] > 0) continue;
    fail(ErrorKind::kInvalidInput, "the output ", quote(output.name), " is ", output,
         ", with no sample");
  }
}

// The head that another option has no meaning without.
const char* implied_head(Settings settings) {
  const auto task = settings.given.take("task");
  if (task == "classify") return "classes";
  if (task == "embed") return "embedding";
  if (task == "semantic") return "deeplab";
  if (settings.known.get("head")) return nullptr;
  if (settings.given.take("anchors") || settings.given.take("anchor_strides")) return "ssd_anchors";
  return settings.given.take("layout") ? "yolov8" : nullptr;
}

// Null if only the outputs' shapes are left to tell it.
const Head* choose_head(Decodable& given) {
  Settings& settings = given.settings;
  const char* implied = implied_head(settings);
  const bool is_embedding = settings.known.get("head") == "embedding";
  if (implied == nullptr && !settings.known.get("head")) {
    if (!given.labels.empty() && settings.known.get("length")) implied = "classes";
    if (!given.anchors.empty()) implied = "ssd_anchors";
  }
  if (implied == nullptr && settings.known.get("length") == cat(given.labels.size())) {
    implied = "classes";
  }
  if (implied != nullptr && !Options(settings.given).take("head")) {
    settings.given.add("head", implied);
  }
  const Head* head = take_head(settings);
  // What passed for an embedding is not probabilities.
  if (is_embedding) settings.known.add("activation", "softmax", kStructure);
  if (const auto reason = settings.known.get("reason"); reason && head == nullptr) {
    fail(ErrorKind::kUnsupported, "the model is not recognized: ", *reason);
  }
  return head;
}

const Head& head_by_shapes(Decodable& given, const Transform& transform) {
  Evidence shapes{
      transform.x.tensor, transform.y.tensor, {given.outputs.begin(), given.outputs.end()}};
  if (!given.labels.empty()) shapes.stated.add("labels", cat(given.labels.size()), "the caller");
  Settings found{Options(), recognize_head(shapes).value_or(Facts())};
  const Head* head = take_head(found);
  if (head == nullptr) {
    fail(ErrorKind::kUnsupported, "the model is not recognized: the descriptors tell only shapes, ",
         "and no head is known by those for ", shapes.width, "x", shapes.height, "; got ",
         list_outputs(shapes.outputs), "; if it is one of them, ", advise_heads());
  }
  // Shapes do not tell it, so an option may.
  found.known.remove("task");
  given.settings.known.add_all(found.known);
  return *head;
}

void take_anchor_settings(Settings& settings, Decoding& decoding) {
  if (auto anchors =
          settings.take_numbers("anchors", 4, kMostCount, "four numbers for each anchor");
      !anchors.empty()) {
    decoding.anchors = std::move(anchors);
  }
  decoding.anchor_strides =
      settings.take_numbers("anchor_strides", 1, 16, "a stride for each layer");
  decoding.anchor_scales = settings.take_numbers(
      "anchor_scales", 2, 17, "the least and the greatest, or one for each layer and one more");
  decoding.anchor_ratios = settings.take_numbers("anchor_ratios", 1, 16, "some aspect ratios");
  decoding.has_x_first = settings.take_choice<bool>("offsets", kOffsetOrders).value_or(false);
  decoding.offset_scales = settings.take_numbers("offset_scales", 4, 4, "four numbers");
}

void take_head_settings(Settings& settings, Decoding& decoding) {
  decoding.task = settings.take_choice<Task>("task", kTasks);
  decoding.k = settings.take_integer("k", 0, kMostCount).value_or(5);
  decoding.threshold = settings.take_number("threshold", 0, 1).value_or(0);
  decoding.activation = take_activation(settings);
  decoding.scores = settings.take("scores").value_or("");
  decoding.classes = parse_integer(settings.known.get("classes").value_or(""));
  decoding.gives_class_numbers = settings.known.get("class_numbers") == "true";
  decoding.first_class = settings.known.get("first_class") == "1" ? 1 : 0;
  decoding.box_unit = settings.take_choice<Unit>("boxes", kUnits);
  decoding.keypoint_unit = settings.take_choice<Unit>("keypoint_unit", kUnits);
  // The input has a layout too.
  settings.known.remove("layout");
  decoding.has_channels_last = settings.known.get("map_layout") == "nhwc";
  decoding.has_anchors_first = settings.take_choice<bool>("layout", kAnchorLayouts);
  if (const auto text = settings.take("keypoints")) {
    const auto sizes = parse_integers(*text).value_or(std::vector<int64_t>());
    if (sizes.empty() || sizes.size() > 2 || sizes[0] < 1 || sizes[0] > 10000 ||
        (sizes.size() == 2 && sizes[1] != 2 && sizes[1] != 3)) {
      settings.given.reject("keypoints", "their count, and perhaps 2 or 3 numbers for each", *text);
    }
    decoding.keypoints = sizes[0];
    decoding.keypoint_size = sizes.size() == 2 ? sizes[1] : 3;
  }
  take_anchor_settings(settings, decoding);
}

void name_results(std::vector<Result>& results, const Decodable& given,
                  std::optional<int64_t> classes) {
  if (!given.labels.empty()) {
    // SSD's post-processing does not tell its count of classes, but its own labels do.
    const Labels& own = given.own_labels;
    if (!classes && !own.empty()) classes = own.size() - (metadata::is_placeholder(own[0]) ? 1 : 0);
    const ClassNames names(given.labels, classes);
    for (Result& result : results) result.label = names.of(result.index);
    return;
  }
  try {
    const ClassNames names(given.own_labels, classes);
    for (Result& result : results) {
      // A caller may have put any bytes in a descriptor.
      const char* label = names.of(result.index);
      result.label = label != nullptr && printable(label) == label ? label : nullptr;
    }
  } catch (const Error&) {
    // They are for another output than this, as after the load option "outputs".
    for (Result& result : results) result.label = nullptr;
  }
}

}  // namespace

Prediction decode(Decodable given, const Transform& transform) {
  transform.check();
  take_sample(given);
  Settings& settings = given.settings;
  Decoding decoding{.transform = transform, .has_facts = !settings.known.all().empty()};
  const Head* head = choose_head(given);
  decoding.is_by_shapes = head == nullptr;
  require_one_sample(given.outputs);
  if (head == nullptr) head = &head_by_shapes(given, transform);
  decoding.head = head->name;
  decoding.outputs = std::move(given.outputs);
  if (!given.anchors.empty() && head->decode != decode_ssd_anchors) {
    fail(ErrorKind::kInvalidArgument, "the head ", head->name, " takes no anchors");
  }
  decoding.anchors.assign(given.anchors.begin(), given.anchors.end());
  if (const size_t count = (given.labels.empty() ? given.own_labels : given.labels).size()) {
    decoding.label_count = count;
  }
  take_head_settings(settings, decoding);
  const Suppression suppression(settings);
  const bool wants_masks = settings.take_flag("masks").value_or(true);
  settings.given.finish();

  Prediction prediction = head->decode(decoding);
  if (decoding.task && decoding.task != prediction.task) {
    fail(ErrorKind::kUnsupported, "the head ", head->name, " gives these outputs the task ",
         name_of(prediction.task), ", and not ", name_of(*decoding.task));
  }
  if (has_boxes(prediction.task)) {
    prediction.results = suppression.choose(std::move(prediction.results), transform);
    if (prediction.task == Task::kSegment && wants_masks) add_masks(decoding, prediction);
    for (Result& result : prediction.results) move_to_picture(result, transform);
  }
  if (prediction.task != Task::kEmbed) name_results(prediction.results, given, prediction.classes);
  prediction.width = transform.x.picture;
  prediction.height = transform.y.picture;
  return prediction;
}

std::vector<Result> top_k(Decodable given, int64_t k) {
  take_sample(given);
  Settings& settings = given.settings;
  const auto task = settings.known.get("task");
  const Output& output = given.outputs.front();
  const bool is_beside_scores = settings.known.get("scores").value_or(output.name) != output.name;
  const bool is_embedding = task == "embed" || (task == "classify" && is_beside_scores);
  if (is_embedding || (task && task != "classify")) settings.known.remove("activation");
  if (is_embedding && !given.labels.empty())
    settings.known.add("activation", "softmax", kStructure);
  const Activation activation = take_activation(settings);
  settings.given.finish();
  if (is_embedding && activation == Activation::kAuto) {
    fail(ErrorKind::kUnsupported, "the output ", quote(output.name), " is an embedding, and not ",
         "the scores of classes; to rank it all the same, give the option \"activation\"");
  }
  std::vector<Result> results = rank_classes(output, k, activation);
  name_results(results, given, output.elements());
  return results;
}

void require_head(Decodable given) { choose_head(given); }

}  // namespace npu::vision
