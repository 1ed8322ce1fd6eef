#include "metadata/ultralytics.h"

#include <algorithm>

#include "base/text.h"
#include "metadata/label_text.h"

namespace npu::metadata {
namespace {

constexpr std::string_view kUltralytics = "Ultralytics' metadata";

bool is_true(const Json* dictionary, std::string_view name) {
  const std::string text = dictionary == nullptr ? "" : dictionary->text_of(name);
  return text == "True" || text == "true";
}

bool is_within(const std::string& text, int64_t most) {
  const int64_t number = parse_integer(text).value_or(0);
  return number >= 1 && number <= most;
}

// Null unless the member is a list of two whole numbers from 1 to `most`.
const Json* find_pair(const Json& settings, std::string_view name, int64_t most) {
  const Json* pair = settings.find(name);
  const auto fits = [&](const Json& item) { return is_within(item.text, most); };
  const bool is_sound =
      pair != nullptr && pair->members.size() == 2 && std::ranges::all_of(pair->members, fits);
  return is_sound ? pair : nullptr;
}

bool is_rt_detr(const Json& settings) {
  const std::string description = settings.text_of("description");
  return settings.text_of("head") == "RTDETRDecoder" ||
         description.starts_with("Ultralytics rtdetr") ||
         description.starts_with("Ultralytics RT-DETR");
}

}  // namespace

void read_ultralytics(const Json& settings, Facts& facts) {
  const Json* names = settings.find("names");
  if (names == nullptr) return;
  const std::string task = settings.text_of("task");
  std::vector<std::string> labels = labels_of(*names);
  // A map of one class has the number 1 for it.
  if (task == "semantic" && labels.size() == 1) labels.insert(labels.begin(), "background");
  facts.add_labels(std::move(labels), kUltralytics);
  const std::string stride = settings.text_of("stride");
  if (!is_within(stride, 1024)) return;
  facts.add("stride", stride, kUltralytics);

  // YOLOv5's exporter says no more than that.
  if (task.empty()) return;
  facts.add("task", task == "obb" ? "oriented" : task.substr(0, 40), kUltralytics);
  if (is_rt_detr(settings)) facts.add_all("head=detr fit=stretch activation=none", kUltralytics);
  const bool has_nms = is_true(settings.find("args"), "nms");
  if (has_nms || is_true(&settings, "end2end")) facts.add("head", "finished", kUltralytics);
  // The export unrolls its NMS over this batch, even if the input's is dynamic.
  if (const std::string batch = settings.text_of("batch"); has_nms && is_within(batch, INT32_MAX)) {
    facts.add("most_pictures", batch, kUltralytics);
  }
  const Json* size = find_pair(settings, "imgsz", 32768);
  const bool is_square = size == nullptr || size->members[0].text == size->members[1].text;
  if (task == "classify") {
    facts.add("fit", is_square ? "crop" : "stretch", kUltralytics);
  } else {
    facts.add_all("fit=letterbox antialias=false", kUltralytics);
  }
  facts.add_all("scaling=0..1 order=rgb", kUltralytics);
  if (size != nullptr) {
    facts.add("trained_size", cat(size->members[1].text, ",", size->members[0].text), kUltralytics);
  }
  if (const Json* shape = find_pair(settings, "kpt_shape", 10000)) {
    facts.add("keypoints", cat(shape->members[0].text, ",", shape->members[1].text), kUltralytics);
  }
}

}  // namespace npu::metadata
