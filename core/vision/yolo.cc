#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "vision/choice.h"
#include "vision/detect.h"

namespace npu::vision {
namespace {

enum class BoxUnit { kPixels, kNormalized };
enum class YoloLayout { kAnchorsLast, kAnchorsFirst };

// Each anchor has these, for its centre and its size, and then a score for each class.
constexpr int64_t kBoxFields = 4;

struct YoloGrid {
  int64_t anchors;
  int64_t fields;
  YoloLayout layout;
  // A caller who gives the layout vouches that the head is YOLOv8's.
  bool is_vouched_for;

  int64_t place(int64_t anchor, int64_t field) const {
    return layout == YoloLayout::kAnchorsLast ? field * anchors + anchor : anchor * fields + field;
  }
};

// The field of each anchor's best score. `key` orders stored elements as their real values are
// ordered, so that only one for each anchor has to be converted. The loops have no branch, and
// their fixed length lets the compiler use vectors.
template <class Stored, class ToKey>
std::vector<int32_t> best_fields(const Output& output, const YoloGrid& grid, const ToKey& key) {
  using Key = decltype(key(Stored{}));
  const auto key_at = [&key, bytes = output.bytes](int64_t place) {
    Stored stored;
    std::memcpy(&stored, bytes + place * sizeof stored, sizeof stored);
    return key(stored);
  };
  constexpr int64_t kBlock = 256;
  std::vector<int32_t> fields(grid.anchors, kBoxFields);
  constexpr int64_t kRun = 16;
  if (grid.layout == YoloLayout::kAnchorsFirst && grid.fields >= kBoxFields + kRun) {
    for (int64_t anchor = 0; anchor < grid.anchors; ++anchor) {
      const int64_t first = grid.place(anchor, kBoxFields);
      const int64_t end = first + grid.fields - kBoxFields;
      std::array<Key, kRun> lanes;
      lanes.fill(std::numeric_limits<Key>::lowest());
      for (int64_t next = first; next < end; next += kRun) {
        const int64_t start = std::min(next, end - kRun);
        for (int64_t lane = 0; lane < kRun; ++lane) {
          const Key score = key_at(start + lane);
          lanes[lane] = score > lanes[lane] ? score : lanes[lane];
        }
      }
      const Key best = std::ranges::max(lanes);
      int64_t place = first;
      while (place < end && key_at(place) != best) ++place;
      if (place < end) fields[anchor] += static_cast<int32_t>(place - first);
    }
    return fields;
  }
  if (grid.layout == YoloLayout::kAnchorsFirst || grid.anchors < kBlock) {
    const int64_t step = grid.place(0, 1);
    for (int64_t anchor = 0; anchor < grid.anchors; ++anchor) {
      const int64_t first = grid.place(anchor, 0);
      Key best = std::numeric_limits<Key>::lowest();
      int32_t best_field = kBoxFields;
      for (int32_t field = kBoxFields; field < grid.fields; ++field) {
        const Key next = key_at(first + field * step);
        best_field = next > best ? field : best_field;
        best = next > best ? next : best;
      }
      fields[anchor] = best_field;
    }
    return fields;
  }
  for (int64_t next = 0; next < grid.anchors; next += kBlock) {
    const int64_t start = std::min(next, grid.anchors - kBlock);
    std::array<Key, kBlock> best;
    std::array<int32_t, kBlock> best_field;
    best.fill(std::numeric_limits<Key>::lowest());
    best_field.fill(kBoxFields);
    for (int32_t field = kBoxFields; field < grid.fields; ++field) {
      const int64_t first = grid.place(start, field);
      for (int64_t lane = 0; lane < kBlock; ++lane) {
        const Key score = key_at(first + lane);
        const Key before = best[lane];
        best_field[lane] ^= (best_field[lane] ^ field) & -int32_t{score > before};
        best[lane] = score > before ? score : before;
      }
    }
    std::ranges::copy(best_field, fields.begin() + start);
  }
  return fields;
}

std::vector<int32_t> best_fields(const Output& output, const YoloGrid& grid) {
  const auto itself = [](auto stored) { return stored; };
  switch (output.type) {
    case ir::Type::kU8:
      return best_fields<uint8_t>(output, grid, itself);
    case ir::Type::kS8:
      return best_fields<int8_t>(output, grid, itself);
    case ir::Type::kS16:
      return best_fields<int16_t>(output, grid, itself);
    // Floats that are not negative are in the order of their bits. NaN is past infinity.
    case ir::Type::kF16:
      return best_fields<int16_t>(
          output, grid, [](int16_t bits) -> int16_t { return bits > 0x7c00 ? int16_t{-1} : bits; });
    default:
      return best_fields<float>(output, grid, itself);
  }
}

// At strides of 32, 16 and 8.
int64_t count_cells(const Transform& transform) {
  return transform.x.tensor / 32 * (transform.y.tensor / 32) * (1 + 4 + 16);
}

// What an output of this shape is, if it is known not to be YOLOv8's.
const char* other_head(const ir::Shape& shape, const YoloGrid& grid, const Transform& transform) {
  const int64_t cells = count_cells(transform);
  if (grid.anchors == cells) {
    const bool is_yolox = grid.layout == YoloLayout::kAnchorsFirst && grid.fields == 85;
    return is_yolox ? "YOLOX's, with an objectness before COCO's 80 classes" : nullptr;
  }
  if (grid.anchors == 3 * cells) return "YOLOv5's, with three anchors in each cell";
  if (shape == ir::Shape{1, 300, 6}) return "a list of finished boxes, as YOLOv10's is";
  if (shape[1] * transform.x.tensor == shape[2] * transform.y.tensor) return "a map of the picture";
  return nullptr;
}

// A pose head has one score, and then an x, a y and a visibility for each keypoint. Those that are
// normalized pass for scores, but are high all over the picture, where true ones are nearly all
// low.
bool has_keypoints(const YoloGrid& grid, const Transform& transform,
                   const std::vector<float>& scores) {
  const int64_t after_score = grid.fields - kBoxFields - 1;
  return grid.anchors == count_cells(transform) && after_score > 0 && after_score % 3 == 0 &&
         std::ranges::count_if(scores, [](float score) { return score > 0.5F; }) > grid.anchors / 2;
}

[[noreturn]] void refuse_head(const Output& output, const char* other) {
  fail(ErrorKind::kUnsupported, "the output ", quote(output.name), " is ", output,
       ", which looks like ", other, "; if it is YOLOv8's, give its layout");
}

Candidates find_yolo_boxes(const Output& output, const YoloGrid& grid, const Transform& transform,
                           float threshold) {
  Candidates found{.classes = grid.fields - kBoxFields};
  const std::vector<int32_t> fields = best_fields(output, grid);
  std::vector<int64_t> places(grid.anchors);
  for (int64_t anchor = 0; anchor < grid.anchors; ++anchor) {
    places[anchor] = grid.place(anchor, fields[anchor]);
  }
  const std::vector<float> scores = output.reals_at(places);
  const auto passes = [threshold](float score) { return score >= threshold; };
  found.boxes.reserve(std::ranges::count_if(scores, passes));
  places.clear();
  for (int64_t anchor = 0; anchor < grid.anchors; ++anchor) {
    if (!passes(scores[anchor])) continue;
    // Well past what quantization can add to 1.
    if (scores[anchor] > 1.5F) {
      fail(ErrorKind::kUnsupported, "the output ", quote(output.name), " is not YOLOv8's: it has ",
           scores[anchor], " where a score from 0 to 1 belongs");
    }
    found.boxes.push_back({fields[anchor] - kBoxFields, scores[anchor]});
    for (int64_t field = 0; field < kBoxFields; ++field) {
      places.push_back(grid.place(anchor, field));
    }
  }
  if (!grid.is_vouched_for && has_keypoints(grid, transform, scores)) {
    refuse_head(output, "a pose model's, with keypoints");
  }
  const std::vector<float> numbers = output.reals_at(places);
  const float* box = numbers.data();
  for (Result& result : found.boxes) {
    if (!grid.is_vouched_for && std::min(box[2], box[3]) < 0) {
      refuse_head(output, "YOLOX's before decoding, with logarithms for sizes");
    }
    result.box = {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2,
                  box[1] + box[3] / 2};
    box += kBoxFields;
  }
  return found;
}

}  // namespace

std::optional<Candidates> decode_yolo(const Detecting& request, float threshold, Options& options) {
  const Output& output = request.outputs.front();
  const ir::Shape& shape = output.shape;
  if (shape.rank() != 3 || shape[0] != 1 || output.elements() == 0) return std::nullopt;
  const auto stated = take_choice<YoloLayout>(options, "layout", {"anchors_last", "anchors_first"});
  const YoloLayout layout =
      stated.value_or(shape[1] <= shape[2] ? YoloLayout::kAnchorsLast : YoloLayout::kAnchorsFirst);
  const int anchor_axis = layout == YoloLayout::kAnchorsLast ? 2 : 1;
  const YoloGrid grid{shape[anchor_axis], shape[3 - anchor_axis], layout, stated.has_value()};
  if (grid.fields <= kBoxFields) return std::nullopt;
  if (const char* other = stated ? nullptr : other_head(shape, grid, request.transform)) {
    refuse_head(output, other);
  }

  Candidates found;
  if (!output.quantization.is_per_axis() &&
      ir::is_one_of(output.type, {ir::Type::kU8, ir::Type::kS8, ir::Type::kS16, ir::Type::kF16,
                                  ir::Type::kF32})) {
    found = find_yolo_boxes(output, grid, request.transform, threshold);
  } else {
    const std::vector<float> reals = output.reals();
    const ir::Typespec spec{ir::Type::kF32, shape};
    found = find_yolo_boxes({output, {reals.data(), spec.byte_size(), spec}}, grid,
                            request.transform, threshold);
  }

  // A box in pixels that ends within two of the corner would show nothing.
  const auto is_in_pixels = [](const Result& result) {
    return std::max(result.box[2], result.box[3]) > 2;
  };
  const auto unit = take_choice<BoxUnit>(options, "boxes", {"pixels", "normalized"});
  if (unit ? unit == BoxUnit::kPixels : std::ranges::any_of(found.boxes, is_in_pixels)) {
    return found;
  }
  for (Result& result : found.boxes) {
    for (int side = 0; side < 4; ++side) {
      const Transform& transform = request.transform;
      result.box[side] *= static_cast<float>((side % 2 == 0 ? transform.x : transform.y).tensor);
    }
  }
  return found;
}

}  // namespace npu::vision
