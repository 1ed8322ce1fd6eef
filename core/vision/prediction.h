#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/buffer.h"

namespace npu::vision {

enum class Task { kClassify, kEmbed, kDetect, kSegment, kPose, kOriented, kSemantic };
inline constexpr const char* kTasks[] = {"classify", "embed",    "detect",  "segment",
                                         "pose",     "oriented", "semantic"};

inline const char* name_of(Task task) { return kTasks[static_cast<int>(task)]; }
inline bool has_boxes(Task task) { return task >= Task::kDetect && task <= Task::kOriented; }

// Left, top, right and bottom.
using Box = std::array<float, 4>;

// A part of the picture, with a byte for each pixel: 1 on the object, and otherwise 0.
struct Mask {
  int64_t left = 0;
  int64_t top = 0;
  int64_t width = 0;
  int64_t height = 0;
  Buffer pixels;
};

// A class or an object. A head gives it in the tensor's pixels, and `decode` in the picture's.
struct Result {
  int64_t index = 0;
  float score = 0;
  Box box{};
  // By which the box is turned about its centre.
  std::optional<float> angle;
  // An x, a y and a score for each.
  std::vector<float> keypoints;
  // Of the prototypes that its mask is mixed from.
  std::vector<float> weights;
  const char* label = nullptr;
  // The pixels of its mask, or of its class in the map.
  int64_t area = 0;
};

struct Prediction {
  Task task = Task::kDetect;
  // Not counting a background. SSD's post-processing does not tell it.
  std::optional<int64_t> classes;
  std::vector<Result> results;
  // One for each result, or none.
  std::vector<Mask> masks;
  std::vector<float> embedding;
  // An int16_t for each of the picture's pixels: its class, or -1 if the model did not see it.
  Buffer class_map;
  // Of the picture.
  int64_t width = 0;
  int64_t height = 0;
};

}  // namespace npu::vision
