#pragma once

// A head is how a family of models lays out its answer. Each has a file in heads/, and a row in the
// table in head.cc.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "vision/output.h"
#include "vision/prediction.h"
#include "vision/probe.h"
#include "vision/settings.h"
#include "vision/transform.h"

namespace npu::vision {

// What a model is recognized by. It never includes an output's values.
struct Evidence {
  const ir::Shape& shape(size_t output) const { return outputs[output].shape; }
  // Unknown if there is no graph.
  Element trace(size_t output, int64_t place) const;
  Ending ending(size_t output, int64_t place = 0) const { return trace(output, place).ending; }
  bool uses(const ir::Op& op) const { return probe != nullptr && probe->uses(op); }
  // Whether the metadata tells the task.
  bool states_task() const { return stated.get("task").has_value(); }

  // Of the input.
  int64_t width;
  int64_t height;
  // Their shapes are those for that size, as far as rules tell them.
  std::vector<ir::Value> outputs;
  Facts stated;
  // Null if there are only descriptors.
  const Probe* probe = nullptr;
  bool has_channels_last = false;
  bool is_tflite = false;
};

// The facts that a head finds have this source.
inline constexpr std::string_view kStructure = "the graph's structure";

enum class Unit { kPixels, kNormalized, kOffsets };
inline constexpr const char* kUnits[] = {"pixels", "normalized", "offsets"};

// One sample's outputs, and the settings that npu_vision_decode lists.
struct Decoding {
  // The output that the setting "scores" names, or null.
  const Output* named_scores() const;
  // Refuses the outputs as not being `expected`.
  [[noreturn]] void refuse(std::string_view expected) const;
  // From fractions of the tensor to its pixels.
  Box scaled(const Box& box) const;

  std::vector<Output> outputs;
  Transform transform;
  // False if the descriptors came with nothing known of their model.
  bool has_facts = false;
  // Whether the head was neither named by the caller nor recognized at load.
  bool is_by_shapes = false;
  const char* head = "";

  std::optional<Task> task;
  int64_t k = 0;
  float threshold = 0;
  Activation activation = Activation::kAuto;
  std::string scores;
  // Whether the model gives the number of the best class, in place of a score for each.
  bool gives_class_numbers = false;
  std::optional<int64_t> classes;
  // Empty if there are no labels.
  std::optional<int64_t> label_count;
  // The number by which the model calls its first class.
  int64_t first_class = 0;
  std::optional<Unit> box_unit;
  std::optional<Unit> keypoint_unit;
  std::optional<bool> has_anchors_first;
  // Of a map whose shape could be either.
  bool has_channels_last = false;
  // How many there are, and the numbers for each: 2, or 3 with a score.
  int64_t keypoints = 0;
  int64_t keypoint_size = 3;
  // Each one's y, x, height and width, from 0 to 1.
  std::vector<float> anchors;
  std::vector<float> anchor_strides;
  std::vector<float> anchor_scales;
  std::vector<float> anchor_ratios;
  bool has_x_first = false;
  std::vector<float> offset_scales;
};

struct Head {
  const char* name;
  // Whether the model has this head. If so, it adds what it finds, with the task.
  bool (*recognize)(const Evidence& model, Facts& found);
  // Objects come in the tensor's pixels, and are still to be suppressed.
  Prediction (*decode)(const Decoding& decoding);
  // How the family's makers prepare pictures and choose among results.
  const char* defaults = "";
};

// What is found if a head recognizes the model, and otherwise nothing.
std::optional<Facts> recognize_head(const Evidence& model);

// The head that the settings name, or null. Its defaults join what is known, and if the caller
// overrules the model, what followed from the model's own head is forgotten.
const Head* take_head(Settings& settings);

// For messages: the options that name a head, and a list of outputs.
std::string advise_heads();
std::string list_outputs(std::span<const ir::Value> outputs);

}  // namespace npu::vision
