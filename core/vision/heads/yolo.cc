#include "vision/heads/yolo.h"

#include <algorithm>
#include <utility>

#include "vision/masks.h"

namespace npu::vision {
namespace {

const char* unit_name(Unit unit) { return kUnits[static_cast<int>(unit)]; }

int64_t count_of(const Facts& facts, const char* name) {
  return parse_integer(facts.get(name).value_or("")).value_or(0);
}

// How many fields the metadata says follow the classes. `rest` are those of both.
int64_t stated_extras(const Facts& stated, int64_t rest, Facts& found) {
  const auto task = stated.get("task");
  if (task == "oriented") found.add("task", "oriented", kStructure);
  if (task != "pose") return task == "oriented" ? 1 : 0;
  found.add("task", "pose", kStructure);
  const int64_t guess = (rest - std::max<int64_t>(count_of(stated, "labels"), 1)) / 3;
  const std::string text = stated.get("keypoints").value_or(cat(std::max<int64_t>(guess, 1), ",3"));
  found.add("keypoints", text, kStructure);
  const auto sizes = parse_integers(text).value_or(std::vector<int64_t>{0});
  return sizes.front() * sizes.back();
}

}  // namespace

std::optional<Unit> unit_of(const Evidence& model, Element x) {
  const auto is_near_side = [](float share) { return share > 0.45F && share < 1.25F; };
  if (x.ending <= Ending::kConstant) return std::nullopt;
  if (is_near_side(x.value / static_cast<float>(model.width))) return Unit::kPixels;
  return is_near_side(x.value) ? std::optional(Unit::kNormalized) : std::nullopt;
}

int64_t explain_masks(const Evidence& model, Facts& found) {
  const auto prototypes = Prototypes::among(model.outputs, model.width, model.height);
  // Some exports keep the feature maps that the boxes came from, one for each stride.
  const auto is_map = [](const ir::Value& output) { return output.shape.rank() == 4; };
  if (!prototypes || std::ranges::count_if(model.outputs, is_map) > 1) return 0;
  found.add("task", "segment", kStructure);
  if (model.has_channels_last) found.add("map_layout", "nhwc", kStructure);
  return prototypes->map.channels;
}

std::optional<YoloEvidence> YoloEvidence::find(const Evidence& model, int64_t per_cell) {
  for (size_t output = 0; output < model.outputs.size(); ++output) {
    if (const auto grid = Grid::of(model.shape(output), per_cell, model.width, model.height)) {
      return YoloEvidence{model, output, *grid};
    }
  }
  return std::nullopt;
}

bool YoloEvidence::is_placed() const {
  const auto differs = [&](int64_t back) {
    return model.trace(output, grid.place(grid.anchors - 1 - back, 0)).value != field(0).value;
  };
  return differs(1) || differs(3);
}

bool YoloEvidence::explain_fields(int64_t first_score, Facts& found) const {
  const int64_t rest = grid.fields - first_score;
  const int64_t labels = count_of(model.stated, "labels");
  int64_t extras = explain_masks(model, found);
  if (model.states_task()) {
    extras += stated_extras(model.stated, rest, found);
    if (labels != 0 && labels != rest - extras) return false;
  } else if (field(first_score).ending > Ending::kConstant) {
    int64_t end = first_score;
    while (end < grid.fields && field(end).ending == Ending::kSigmoid) ++end;
    const int64_t left = grid.fields - end;
    if (extras == 0 && left == 1 && field(end).ending != Ending::kUnknown) {
      found.add("task", "oriented", kStructure);
    } else if (extras == 0 && left > 1 && unit_of(model, field(end))) {
      const int64_t size = left > 2 && field(end + 2).ending == Ending::kSigmoid ? 3 : 2;
      if (left % size != 0) return false;
      found.add("task", "pose", kStructure);
      found.add("keypoints", cat(left / size, ",", size), kStructure);
    } else if (left != extras) {
      return false;
    }
    extras = left;
  }
  if (rest - extras < 1) return false;
  found.add("task", "detect", kStructure);
  if (model.probe != nullptr) found.add("classes", cat(rest - extras), kStructure);
  // Older exports normalize their boxes, and not their keypoints.
  const auto unit = unit_of(model, field(grid.fields - extras));
  if (found.get("task") == "pose" && unit) found.add("keypoint_unit", unit_name(*unit), kStructure);
  return true;
}

bool YoloEvidence::explain_unit(Facts& found) const {
  const ir::Value& value = model.outputs[output];
  if (is_traced()) {
    if (!is_placed()) return false;
    const auto unit = unit_of(model, field(0));
    if (unit) found.add("boxes", unit_name(*unit), kStructure);
    return unit.has_value();
  }
  if (ir::is_8_bit_integer(value.type) && value.scale() * 255 < 4) {
    found.add("boxes", "normalized", kStructure);
  } else if (model.stated.get("stride")) {
    found.add("boxes", model.is_tflite ? "normalized" : "pixels", "Ultralytics' exporter");
  }
  return true;
}

YoloReader::YoloReader(const Decoding& decoding, int64_t per_cell, int64_t first_score)
    : decoding_(decoding), first_score_(first_score) {
  const int64_t width = decoding.transform.x.tensor;
  const int64_t height = decoding.transform.y.tensor;
  int64_t maps = 0;
  for (const Output& output : decoding.outputs) {
    const ir::Shape& shape = output.shape;
    maps += shape.rank() == 4 ? 1 : 0;
    if (shape.rank() != 3) continue;
    const auto grid = per_cell == 0 ? std::nullopt : Grid::of(shape, per_cell, width, height);
    if (output_ != nullptr && (!grid || Grid::of(output_->shape, per_cell, width, height)))
      continue;
    const bool is_first = decoding.has_anchors_first.value_or(
        grid ? grid->has_anchors_first : per_cell == 0 || shape[1] > shape[2]);
    output_ = &output;
    grid_ = {shape[is_first ? 1 : 2], shape[is_first ? 2 : 1], is_first};
  }

  int64_t extras = 0;
  if (const auto prototypes = Prototypes::among(decoding.outputs, width, height);
      prototypes && maps == 1) {
    prediction_.task = Task::kSegment;
    extras = prototypes->map.channels;
  } else if (decoding.task == Task::kPose || decoding.keypoints > 0) {
    prediction_.task = Task::kPose;
    keypoints_ = decoding.keypoints > 0 ? decoding.keypoints : (grid_.fields - first_score - 1) / 3;
    extras = keypoints_ * decoding.keypoint_size;
  } else if (decoding.task == Task::kOriented) {
    prediction_.task = Task::kOriented;
    extras = 1;
  }
  scores_end_ = grid_.fields - extras;
  if (output_ == nullptr || extras < 0 || scores_end_ <= first_score || grid_.fields > 1 << 20) {
    decoding.refuse(cat("a table with ", first_score, " fields, then the classes",
                        extras > 0 ? cat(" and ", extras, " more") : ""));
  }
  if (per_cell > 0) prediction_.classes = scores_end_ - first_score;
}

Result& YoloReader::add(int64_t anchor, int64_t index, float score) {
  // Well past what quantization can add to 1.
  if (score > 1.5F) {
    fail(ErrorKind::kUnsupported, "the output ", quote(output_->name), " is not of the head ",
         decoding_.head, ": it has ", score, " where a score from 0 to 1 belongs");
  }
  Result& result = prediction_.results.emplace_back(
      Result{index, score, box_around(at(anchor, 0), at(anchor, 1), at(anchor, 2), at(anchor, 3))});
  if (prediction_.task == Task::kOriented) result.angle = at(anchor, scores_end_);
  if (prediction_.task == Task::kSegment) result.weights.resize(grid_.fields - scores_end_);
  for (int64_t weight = 0; weight < std::ssize(result.weights); ++weight) {
    result.weights[weight] = at(anchor, scores_end_ + weight);
  }
  result.keypoints.resize(3 * keypoints_, 1);
  for (int64_t point = 0; point < keypoints_; ++point) {
    for (int64_t part = 0; part < decoding_.keypoint_size; ++part) {
      result.keypoints[3 * point + part] =
          at(anchor, scores_end_ + point * decoding_.keypoint_size + part);
    }
  }
  return result;
}

void YoloReader::add_objects(FunctionRef<void(int64_t, Result&)> adjust) {
  for (int64_t anchor = 0; anchor < grid_.anchors; ++anchor) {
    const float objectness = at(anchor, kBoxFields);
    if (!(objectness >= decoding_.threshold)) continue;
    int64_t best = first_score_;
    float score = 0;
    for (int64_t field = first_score_; field < scores_end_; ++field) {
      const float next = at(anchor, field);
      best = next > score ? field : best;
      score = next > score ? next : score;
    }
    if (score * objectness >= decoding_.threshold) {
      adjust(anchor, add(anchor, best - first_score_, score * objectness));
    }
  }
}

// A grid's last anchor lies near the far corner whatever the picture shows, so no box of it ends
// within two pixels of the near one. A normalized box never reaches so far.
std::optional<Unit> YoloReader::unit_of_bare_grid() const {
  if (decoding_.has_facts || !prediction_.classes || grid_.anchors == 0) return std::nullopt;
  const auto is_in_pixels = [](const Result& result) {
    return std::max(result.box[2], result.box[3]) > 2;
  };
  const bool has_pixels =
      at(grid_.anchors - 1, 0) > 2 || std::ranges::any_of(prediction_.results, is_in_pixels);
  return has_pixels ? Unit::kPixels : Unit::kNormalized;
}

Prediction YoloReader::finish(std::optional<Unit> unit) {
  if (!unit) unit = unit_of_bare_grid();
  if (!unit || unit == Unit::kOffsets) {
    fail(ErrorKind::kInvalidArgument, "the unit of the boxes in ", quote(output_->name),
         " is not known; give the option \"boxes\" (pixels or normalized)");
  }
  const Box sizes = decoding_.scaled({1, 1, 1, 1});
  for (Result& result : prediction_.results) {
    if (unit == Unit::kNormalized) result.box = decoding_.scaled(result.box);
    if (decoding_.keypoint_unit.value_or(*unit) != Unit::kNormalized) continue;
    for (size_t at = 0; at < result.keypoints.size(); at += 3) {
      result.keypoints[at] *= sizes[0];
      result.keypoints[at + 1] *= sizes[1];
    }
  }
  return std::move(prediction_);
}

}  // namespace npu::vision
