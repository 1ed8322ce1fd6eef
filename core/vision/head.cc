#include "vision/head.h"

#include <algorithm>

#include "vision/heads/heads.h"

namespace npu::vision {
namespace {

#define NPU_YOLO_INPUT "scaling=0..1 order=rgb fit=letterbox antialias=false stride=32 "

// The first that recognizes a model has it.
constexpr Head kHeads[] = {
    {"yolov8", recognize_yolov8, decode_yolov8,
     NPU_YOLO_INPUT "trained_size=640,640 threshold=0.25 iou=0.7"},
    {"yolov5", recognize_yolov5, decode_yolov5,
     NPU_YOLO_INPUT "trained_size=640,640 threshold=0.25 iou=0.45"},
    {"finished", recognize_finished, decode_finished,
     NPU_YOLO_INPUT "trained_size=640,640 threshold=0.25"},
    {"yolox", recognize_yolox, decode_yolox,
     "scaling=0..255 order=bgr fit=letterbox_top_left antialias=false stride=32 "
     "trained_size=640,640 threshold=0.3 iou=0.45 agnostic=true"},
    {"ssd", recognize_ssd, decode_ssd, "threshold=0.5"},
    {"ssd_anchors", recognize_ssd_anchors, decode_ssd_anchors, "threshold=0.5 iou=0.45"},
    {"torchvision", recognize_torchvision, decode_torchvision, "antialias=false threshold=0.5"},
    {"yunet", recognize_yunet, decode_yunet,
     "scaling=0..255 order=bgr fit=letterbox_top_left pad=0 antialias=false stride=32 "
     "threshold=0.6 iou=0.3"},
    {"blazeface", recognize_blazeface, decode_blazeface,
     "scaling=-1..1 order=rgb fit=letterbox pad=0 antialias=false threshold=0.5 iou=0.3 "
     "blend=true"},
    {"movenet", recognize_movenet, decode_movenet,
     "scaling=0..255 order=rgb fit=letterbox pad=0 antialias=false stride=32 trained_size=256,256 "
     "threshold=0.2"},
    {"detr", recognize_detr, decode_detr, "threshold=0.5"},
    {"deeplab", recognize_deeplab, decode_deeplab, "threshold=0.5"},
    {"classes", recognize_classes, decode_classes},
    {"embedding", recognize_embedding, decode_embedding},
};

#undef NPU_YOLO_INPUT

bool is_independent_of_head(const metadata::Fact& fact) {
  constexpr std::string_view kOfTheInput[] = {"scaling", "order", "layout", "stride",
                                              "trained_size"};
  if (fact.source == kStructure) return std::ranges::count(kOfTheInput, fact.name) > 0;
  return fact.source.find("metadata") != std::string::npos && fact.name != "head" &&
         fact.name != "task";
}

std::string list_heads() {
  std::vector<std::string> names;
  for (const Head& head : kHeads) names.emplace_back(head.name);
  return join(names);
}

std::string family_of(const Head& head) { return cat("the ", head.name, " family"); }

}  // namespace

Element Evidence::trace(size_t output, int64_t place) const {
  return probe == nullptr ? Element() : probe->trace(probe->graph().outputs[output], place);
}

const Output* Decoding::named_scores() const {
  const auto found = std::ranges::find(outputs, scores, &Output::name);
  return scores.empty() || found == outputs.end() ? nullptr : &*found;
}

void Decoding::refuse(std::string_view expected) const {
  fail(ErrorKind::kUnsupported, "the head ", head, " is decoded from ", expected, "; got ",
       list_outputs(std::vector<ir::Value>(outputs.begin(), outputs.end())));
}

Box Decoding::scaled(const Box& box) const {
  const auto width = static_cast<float>(transform.x.tensor);
  const auto height = static_cast<float>(transform.y.tensor);
  return {box[0] * width, box[1] * height, box[2] * width, box[3] * height};
}

std::optional<Facts> recognize_head(const Evidence& model) {
  for (const Head& head : kHeads) {
    Facts found;
    if (model.stated.get("head").value_or(head.name) != head.name) continue;
    if (!head.recognize(model, found)) continue;
    if (model.states_task() && model.stated.get("task") != found.get("task")) continue;
    found.add("head", head.name, kStructure);
    found.add_all(head.defaults, family_of(head));
    return found;
  }
  return std::nullopt;
}

const Head* take_head(Settings& settings) {
  const auto name = settings.take("head");
  if (!name) return nullptr;
  const Head* head = std::ranges::find(kHeads, *name, &Head::name);
  if (head == std::end(kHeads)) settings.given.reject("head", cat("one of ", list_heads()), *name);
  if (const auto own = settings.known.get("head"); own && own != name) {
    Facts kept;
    for (const metadata::Fact& fact : settings.known.all()) {
      if (is_independent_of_head(fact)) {
        kept.add(fact.name, fact.value, fact.source);
      }
    }
    settings.known = std::move(kept);
  }
  settings.known.add_all(head->defaults, family_of(*head));
  return head;
}

std::string advise_heads() {
  return cat("give the option \"head\" (", list_heads(),
             R"() or "task" (classify, embed or semantic))");
}

std::string list_outputs(std::span<const ir::Value> outputs) {
  constexpr size_t kMostListed = 12;
  std::vector<std::string> specs;
  for (const ir::Value& output : outputs.first(std::min(outputs.size(), kMostListed))) {
    specs.push_back(to_text(output));
  }
  return specs.empty() ? "no outputs" : join(specs) + (outputs.size() > kMostListed ? "..." : "");
}

}  // namespace npu::vision
