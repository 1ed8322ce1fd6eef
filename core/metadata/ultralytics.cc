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
  facts.add_labels(labels_of(*names), kUltralytics);
  const std::string stride = settings.text_of("stride");
  if (!is_within(stride, 1024)) return;
  facts.add("stride", stride, kUltralytics);

  // YOLOv5's exporter says no more than that.
  const std::string task = settings.text_of("task");
  if (task.empty()) return;
  facts.add("task", task == "obb" ? "oriented" : task.substr(0, 40), kUltralytics);
  if (is_rt_detr(settings)) facts.add_all("head=detr fit=stretch activation=none", kUltralytics);
  if (is_true(&settings, "end2end") || is_true(settings.find("args"), "nms")) {
    facts.add("head", "finished", kUltralytics);
  }
  facts.add_all(task == "classify" ? "fit=crop" : "fit=letterbox antialias=false", kUltralytics);
  facts.add_all("scaling=0..1 order=rgb", kUltralytics);
  if (const Json* size = find_pair(settings, "imgsz", 32768)) {
    facts.add("trained_size", cat(size->members[1].text, ",", size->members[0].text), kUltralytics);
  }
  if (const Json* shape = find_pair(settings, "kpt_shape", 10000)) {
    facts.add("keypoints", cat(shape->members[0].text, ",", shape->members[1].text), kUltralytics);
  }
}

}  // namespace npu::metadata
