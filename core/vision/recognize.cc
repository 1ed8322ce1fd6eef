#include "vision/recognize.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "ir/ops/convert.h"
#include "ir/ops/detection.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/indexing.h"
#include "ir/ops/linear.h"
#include "ir/ops/movement.h"
#include "ir/ops/quantized.h"
#include "vision/frame.h"
#include "vision/heads/heads.h"
#include "vision/labels.h"
#include "vision/masks.h"
#include "vision/picture_axes.h"
#include "vision/scaling.h"

namespace npu::vision {
namespace {

// Each gets a copy of the facts.
constexpr size_t kMostOutputs = 64;

// One way to give the model a picture.
struct Trial {
  PictureAxes axes;
  int64_t width;
  int64_t height;
  // Whether a model that fits this size was found to fit no other.
  bool is_last_resort;
};

bool has_dynamic_side(const ir::Shape& shape, const PictureAxes& axes) {
  return shape[axes.width] == ir::kDynamic || shape[axes.height] == ir::kDynamic;
}

bool takes_pictures(const ir::Value& input) {
  const ir::Shape& shape = input.shape;
  // With three axes, it has colours or is a square of grey. Any other is more likely a sequence.
  const bool is_lone_picture = shape.rank() == 3 && (shape[0] == 3 || shape[2] == 3 ||
                                                     (shape[1] == shape[2] && shape[1] > 1));
  return (shape.rank() == 4 || is_lone_picture) &&
         (find_picture_axes(input.shape, Layout::kChannelsFirst) ||
          find_picture_axes(input.shape, Layout::kChannelsLast));
}

// Dynamic sides are tried at a detector's usual size, and then at a classifier's.
std::vector<Trial> list_trials(const ir::Shape& shape, const Facts& stated) {
  std::vector<std::optional<PictureAxes>> layouts{find_picture_axes(shape, std::nullopt)};
  if (!layouts.front()) {
    layouts = {find_picture_axes(shape, Layout::kChannelsFirst),
               find_picture_axes(shape, Layout::kChannelsLast)};
  }
  std::vector<std::vector<int64_t>> sizes{{640, 640}, {224, 224}};
  if (const auto size = parse_integers(stated.get("trained_size").value_or("none")))
    sizes = {*size};
  std::vector<Trial> trials;
  for (const auto& size : sizes) {
    for (const auto& axes : layouts) {
      if (!axes) continue;
      const Trial trial{*axes, ir::merge(shape[axes->width], size.front()),
                        ir::merge(shape[axes->height], size.back()), size != sizes.front()};
      const bool is_new = trials.empty() || layouts.size() > 1 || trials[0].width != trial.width ||
                          trials[0].height != trial.height;
      if (is_new && std::min(trial.width, trial.height) >= 1 &&
          std::max(trial.width, trial.height) <= kLongestSide) {
        trials.push_back(trial);
      }
    }
  }
  return trials;
}

Probe make_probe(const ir::Model& model, ir::ValueId picture, const Trial& trial,
                 Evaluator evaluate) {
  std::vector<ir::Value> values = model.graph.values;
  for (const ir::ValueId id : model.graph.inputs) {
    ir::Shape& shape = values[id].shape;
    if (id == picture) shape = with_picture(shape, trial.axes, 1, trial.width, trial.height);
    if (shape == ir::Shape::dynamic(3)) shape = {1, trial.height, trial.width};
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = ir::merge(shape[axis], 1);
  }
  const auto declared = [&](ir::ValueId id) { return model.declarations[id].shape; };
  return {model.graph, std::move(values), declared, evaluate};
}

// How much the smallest feature map has shrunk along a dynamic side, if by a power of two.
int64_t find_stride(const Probe& probe, const ir::Shape& input, const Trial& trial) {
  const bool has_dynamic_width = input[trial.axes.width] == ir::kDynamic;
  const int64_t side = has_dynamic_width ? trial.width : trial.height;
  int64_t stride = 1;
  for (const ir::Node& node : probe.graph().nodes) {
    if (node.op != &ir::kConvolution || node.outputs.empty()) continue;
    const ir::Shape& map = probe.value(node.outputs[0]).shape;
    const int64_t cells = map.rank() == 4 ? map[has_dynamic_width ? 2 : 1] : 0;
    if (cells > 1 && side % cells == 0 &&
        std::has_single_bit(static_cast<uint64_t>(side / cells))) {
      stride = std::max(stride, side / cells);
    }
  }
  return stride;
}

bool is_near(float value, float expected) { return std::abs(value / expected - 1) < 0.01F; }

// The scaling that a node expects, if it begins to scale pixels or quantizes them.
const char* scaling_read_by(const Probe& probe, const ir::Node& node) {
  const ir::Value& result = probe.value(node.outputs[0]);
  const Element second = probe.trace(node.input(1), 0);
  if (is_one_of(node, {&ir::kQuantize, &ir::kQuantizeLinear}) && ir::is_integer(result.type)) {
    const bool is_onnx = node.op == &ir::kQuantizeLinear;
    const float scale = is_onnx ? second.value : result.scale();
    const float zero = is_onnx ? probe.trace(node.input(2), 0).value : result.zero_point();
    const ir::IntegerRange range = ir::integer_range(result.type);
    return scaling_with_range((range.min - zero) * scale, (range.max - zero) * scale);
  }
  const auto* binary = std::any_cast<ir::Binary>(&node.attributes);
  if (binary == nullptr || second.ending != Ending::kConstant) return nullptr;
  using enum ir::BinaryFunction;
  if (binary->function == kMultiply || binary->function == kDivide) {
    const float divisor = binary->function == kDivide ? second.value : 1 / second.value;
    return is_near(divisor, 255) || is_near(divisor, 127.5F) ? "0..255" : nullptr;
  }
  if (binary->function != kSubtract && binary->function != kAdd) return nullptr;
  // A mean, in levels or in fractions.
  const float mean = binary->function == kSubtract ? second.value : -second.value;
  if (mean > 90 && mean < 140) return "0..255";
  return is_near(mean, 0.485F) || is_near(mean, 0.406F) || mean == 0.5F ? "0..1" : nullptr;
}

// ImageNet's mean red is 1.19 times its mean blue, so three means show the order of the channels.
bool subtracts_bgr_means(const Probe& probe, const ir::Node& node) {
  if (node.op != &ir::kBinary || probe.value(node.input(1)).shape.elements() != 3) return false;
  const float ratio = probe.trace(node.input(1), 2).value / probe.trace(node.input(1), 0).value;
  return ratio > 1.15F && ratio < 1.25F;
}

void find_scaling(const Probe& probe, ir::ValueId id, Facts& facts) {
  const auto& nodes = probe.graph().nodes;
  for (int depth = 0; depth < 8; ++depth) {
    const auto reader = std::ranges::find_if(nodes, [&](const ir::Node& node) {
      return node.input(0) == id && !node.op->reads_only_shapes;
    });
    if (reader == nodes.end() || reader->outputs.empty() ||
        probe.writer(reader->outputs[0]) == nullptr) {
      break;
    }
    if (const char* name = scaling_read_by(probe, *reader)) {
      facts.add("scaling", name, kStructure);
      if (subtracts_bgr_means(probe, *reader)) facts.add("order", "bgr", kStructure);
      break;
    }
    // torchvision's detectors first take the picture out of its batch.
    const bool unbatches =
        is_one_of(*reader, {&ir::kSplit, &ir::kGather}) &&
        probe.value(reader->outputs[0]).shape.elements() == probe.value(id).shape.elements();
    if (!relabels(*reader) && !unbatches && !is_one_of(*reader, {&ir::kTranspose, &ir::kPad}))
      break;
    id = reader->outputs[0];
  }
}

// Gives the reason, and adds what will be needed once an option names the head.
std::string explain_unknown(const Evidence& model, Facts& facts) {
  const std::string outputs = list_outputs(model.outputs);
  if (const auto task = model.stated.get("task")) {
    return cat("its metadata gives the task ", quote(*task), ", and no head for that gives ",
               outputs, "; to choose one, ", advise_heads());
  }
  // After suppression, the first axis counts objects and not samples.
  const bool is_plain = model.outputs.size() == 1 && !model.uses(ir::kClassWiseNms);
  const ir::Shape shape = is_plain ? model.shape(0) : ir::Shape::dynamic(1);
  if (const int64_t length = vector_length(shape)) {
    if (is_ranking(model, 0)) {
      return cat(outputs, " is the model's own choice of classes, and not a score for each; ",
                 "read it as it is, or load with the option \"outputs\" naming the scores");
    }
    facts.add("length", cat(length), kStructure);
    explain_activation(model, 0, length == 1, facts);
    return cat(outputs, " could be the scores of classes, an embedding, or measurements such as a ",
               R"(box; give the option "task" (classify, or embed for the values as they are))");
  }
  const auto map = MapShape::of(shape, model.width, model.height);
  if (map && map->columns >= 8 && (map->channels == 1 || map->channels == 3)) {
    explain_activation(model, 0, map->channels == 1, facts);
    return cat(outputs, " could be a map of classes, or ",
               map->channels == 1 ? "of depths, or " : "",
               R"(a picture; for classes, give the option "task" (semantic))");
  }
  return cat("no known head gives ", outputs, " for a picture of ", model.width, "x", model.height,
             "; if it is one of them, ", advise_heads());
}

// Labels that do not suit the model must not stop a caller who never asked for them.
void check_labels(Facts& facts) {
  const auto classes = parse_integer(facts.get("classes").value_or(""));
  if (!classes) return;
  std::vector<const char*> labels;
  for (const std::string& label : facts.labels()) labels.push_back(label.c_str());
  try {
    const ClassNames names(labels, classes);
  } catch (const Error& error) {
    facts.remove("labels");
    facts.add("problem", cat("its labels do not suit it: ", error.detail()), "its metadata");
  }
}

void explain_input(const Probe& probe, const ir::Value& input, ir::ValueId id, const Trial& trial,
                   Facts& facts) {
  if (ir::is_float(input.type)) find_scaling(probe, id, facts);
  // One level's difference is enough to move an 8-bit model's boxes by a tenth. Only Ultralytics'
  // metadata tells a task.
  if (input.type == ir::Type::kS8 && facts.get("task")) {
    facts.add("rounding", "toward_zero", "Ultralytics' predictor");
  }
  if (!find_picture_axes(input.shape, std::nullopt) && probe.fits()) {
    facts.add("layout", trial.axes.is_planar ? "nchw" : "nhwc", kStructure);
  }
  if (!has_dynamic_side(input.shape, trial.axes)) return;
  if (trial.is_last_resort) {
    facts.add("trained_size", cat(trial.width, ",", trial.height), kStructure);
  }
  const int64_t stride = find_stride(probe, input.shape, trial);
  if (stride > 1) facts.add("stride", cat(stride), kStructure);
}

Facts examine(const ir::Model& model, ir::ValueId picture, size_t output_count, const Facts& stated,
              Evaluator evaluate) {
  const ir::Value& input = model.graph.values[picture];
  const std::vector<Trial> trials = list_trials(input.shape, stated);
  if (trials.empty()) return stated;
  const Trial* trial = trials.data();
  std::optional<Probe> probe(make_probe(model, picture, *trial, evaluate));
  for (const Trial& other : std::span(trials).subspan(1)) {
    if (probe->fits()) break;
    if (Probe next = make_probe(model, picture, other, evaluate); next.fits()) {
      probe.emplace(std::move(next));
      trial = &other;
    }
  }

  Evidence evidence{trial->width,           trial->height,  {}, stated, &*probe,
                    !trial->axes.is_planar, model.is_tflite};
  for (size_t index = 0; index < output_count; ++index) {
    const ir::ValueId id = model.graph.outputs[index];
    ir::Value& output = evidence.outputs.emplace_back(probe->value(id));
    if (!model.declarations[id].alias.empty()) output.name = model.declarations[id].alias;
  }
  const std::optional<Facts> found = recognize_head(evidence);

  // What is stated comes first, then what the graph shows, and then the family's habits.
  Facts facts = stated;
  explain_input(*probe, input, picture, *trial, facts);
  if (found) {
    facts.add_all(*found);
  } else {
    for (const char* name : {"task", "head"}) facts.remove(name);
    facts.add("reason", explain_unknown(evidence, facts), kStructure);
  }
  if (facts.get("mean") || facts.get("std")) facts.remove("scaling");
  // DETR takes any size.
  if (facts.get("trained_sides")) facts.remove("stride");
  if (!has_dynamic_side(input.shape, trial->axes)) facts.remove("trained_size");
  for (const char* name : {"head", "task"}) facts.move_to_front(name);
  check_labels(facts);
  return facts;
}

}  // namespace

void recognize(ir::Model& model, Evaluator evaluate) {
  const ir::Graph& graph = model.graph;
  const size_t output_count = graph.outputs.size() - graph.states.size();
  const auto inputs = std::span(graph.inputs).first(graph.inputs.size() - graph.states.size());
  const auto picture = std::ranges::find_if(
      inputs, [&](ir::ValueId id) { return takes_pictures(graph.values[id]); });
  const bool is_vision = picture != inputs.end() && output_count <= kMostOutputs &&
                         (!model.stated.empty() || std::ranges::any_of(graph.nodes, is_learned));
  if (inputs.empty() || (!is_vision && model.stated.empty())) return;

  Facts facts = Facts::decode_with_labels(model.stated);
  model.declarations.resize(std::max(model.declarations.size(), graph.values.size()));
  // A file states those of its first input.
  if (is_vision && picture != inputs.begin()) {
    for (const char* name : {"mean", "std"}) facts.remove(name);
  }
  try {
    if (is_vision) facts = examine(model, *picture, output_count, facts, evaluate);
  } catch (const Error& error) {
    facts.add("reason", cat("its graph could not be examined: ", error.detail()), kStructure);
  }
  if (!facts.get("head")) {
    for (const char* name : {"task", "head"}) facts.remove(name);
    facts.add("reason", "none of its inputs is a picture", kStructure);
  }
  // Of several outputs that no head accounts for, any might be the one that the labels are for.
  const bool labels_first = output_count == 1 || facts.get("head");
  for (size_t index = std::min(output_count, kMostOutputs); index-- > 0;) {
    model.declarations[graph.outputs[index]].vision = facts.encode(labels_first && index == 0);
  }
  model.declarations[is_vision ? *picture : inputs.front()].vision = facts.encode(true);
}

}  // namespace npu::vision
