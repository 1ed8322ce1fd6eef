#include "vision/masks.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace npu::vision {
namespace {

// Whole pixels or cells, from `first` up to `end`.
struct Span {
  int64_t size() const { return std::max<int64_t>(end - first, 0); }

  int64_t first;
  int64_t end;
};

int64_t clamp_to(double place, int64_t most) {
  return place > 0 ? static_cast<int64_t>(std::min(place, static_cast<double>(most))) : 0;
}

double centre_of_pixel(int64_t pixel) { return static_cast<double>(pixel) + 0.5; }

// A place in the tensor, in a map that has so many cells along that axis.
double in_cells(double place, const AxisTransform& axis, int64_t cells) {
  return place * static_cast<double>(cells) / static_cast<double>(axis.tensor);
}

Point in_tensor(const Transform& transform, const Rotation& rotation, int64_t x, int64_t y) {
  const Point turned = rotation.undo({centre_of_pixel(x), centre_of_pixel(y)});
  return {transform.x.to_tensor(turned.x), transform.y.to_tensor(turned.y)};
}

// Some of a map's cells along one axis, and the part of the tensor that is to be read from them.
struct Window {
  Window(const AxisTransform& axis, int64_t count, double start, double end)
      : axis(axis),
        count(count),
        start(std::max(start, static_cast<double>(axis.bar_before))),
        end(std::min(end, static_cast<double>(axis.tensor - axis.bar_after))),
        cells{clamp_to(in_cells(this->start, axis, count) - 1, count - 1),
              clamp_to(in_cells(this->end, axis, count) + 1, count - 1) + 1} {}

  // The cell before a place, counted from the window's first, and the share of the one after it.
  std::pair<int32_t, float> locate(double place) const {
    const double cell =
        std::clamp(in_cells(place, axis, count) - 0.5 - static_cast<double>(cells.first), 0.0,
                   static_cast<double>(cells.size() - 1));
    return {static_cast<int32_t>(cell), static_cast<float>(cell - std::floor(cell))};
  }
  bool holds(double place) const { return place >= start && place < end; }

  AxisTransform axis;
  int64_t count;
  double start;
  double end;
  Span cells;
};

// The window's cells, with a spare column and row so that each has a neighbour.
struct Patch {
  Patch(const Window& x, const Window& y)
      : x(x), y(y), stride(x.cells.size() + 1), values(stride * (y.cells.size() + 1)) {}

  float* row(int64_t index) { return &values[(index - y.cells.first) * stride]; }

  Window x;
  Window y;
  int64_t stride;
  std::vector<float> values;
};

float between(float a, float b, float share) { return a + (b - a) * share; }

// An empty mask over the pixels whose centres lie in the upright box around the patch.
Mask make_mask(const Patch& patch, const Transform& transform) {
  Point least{INFINITY, INFINITY};
  Point most{-INFINITY, -INFINITY};
  for (const double x : {patch.x.start, patch.x.end}) {
    for (const double y : {patch.y.start, patch.y.end}) {
      const Point corner = transform.to_picture({x, y});
      least = {std::min(least.x, corner.x), std::min(least.y, corner.y)};
      most = {std::max(most.x, corner.x), std::max(most.y, corner.y)};
    }
  }
  const auto span = [](double from, double to, int64_t pixels) {
    return Span{clamp_to(std::ceil(from - 0.5), pixels), clamp_to(std::ceil(to - 0.5), pixels)};
  };
  const Span across = span(least.x, most.x, transform.x.picture);
  const Span down = span(least.y, most.y, transform.y.picture);
  return {across.first, down.first, across.size(), down.size(),
          Buffer(across.size() * down.size())};
}

int64_t fill_turned(Mask& mask, const Patch& patch, const Transform& transform) {
  const Rotation rotation(transform.angle);
  auto* pixel = mask.pixels.data<uint8_t>();
  int64_t area = 0;
  for (int64_t y = mask.top; y < mask.top + mask.height; ++y) {
    for (int64_t x = mask.left; x < mask.left + mask.width; ++x, ++pixel) {
      const Point place = in_tensor(transform, rotation, x, y);
      *pixel = 0;
      if (!patch.x.holds(place.x) || !patch.y.holds(place.y)) continue;
      const auto [column, across] = patch.x.locate(place.x);
      const auto [row, down] = patch.y.locate(place.y);
      const float* above = &patch.values[row * patch.stride + column];
      const float* below = above + patch.stride;
      *pixel =
          between(between(above[0], below[0], down), between(above[1], below[1], down), across) > 0;
      area += *pixel;
    }
  }
  return area;
}

// Sets the pixels where the patch, read bilinearly, is above 0, and counts them.
int64_t fill(Mask& mask, const Patch& patch, const Transform& transform) {
  if (transform.angle != 0) return fill_turned(mask, patch, transform);
  // The pixels that lie between each column of cells and the next.
  std::vector<int64_t> ends(patch.stride - 1);
  std::vector<float> shares(mask.width);
  for (int64_t x = 0; x < mask.width; ++x) {
    const auto [column, share] =
        patch.x.locate(transform.x.to_tensor(centre_of_pixel(mask.left + x)));
    ends[column] = x + 1;
    shares[x] = share;
  }
  for (size_t column = 1; column < ends.size(); ++column) {
    ends[column] = std::max(ends[column], ends[column - 1]);
  }
  std::memset(mask.pixels.data(), 0, mask.pixels.size());
  int64_t area = 0;
  for (int64_t y = 0; y < mask.height; ++y) {
    const auto [row, down] = patch.y.locate(transform.y.to_tensor(centre_of_pixel(mask.top + y)));
    const float* above = &patch.values[row * patch.stride];
    const float* below = above + patch.stride;
    uint8_t* pixels = mask.pixels.data<uint8_t>() + y * mask.width;
    // Only pixels on an edge are looked at. Those from `inside` on are set at the next edge.
    int64_t inside = 0;
    int64_t x = 0;
    float left = between(above[0], below[0], down);
    for (size_t column = 0; column < ends.size(); x = ends[column++]) {
      const float right = between(above[column + 1], below[column + 1], down);
      if ((left > 0) != (right > 0)) {
        if (left > 0) std::memset(pixels + inside, 1, x - inside);
        if (left > 0) area += x - inside;
        for (; x < ends[column]; ++x) area += pixels[x] = between(left, right, shares[x]) > 0;
        inside = x;
      }
      left = right;
    }
    if (left > 0) std::memset(pixels + inside, 1, x - inside);
    if (left > 0) area += x - inside;
  }
  return area;
}

// Fixed lengths let the compiler use vectors.
constexpr int64_t kMixLanes = 8;

void mix_row(const float* cells, const MapShape& map, std::span<const float> weights, int64_t count,
             float* row) {
  const int64_t plane = map.rows * map.columns;
  int64_t x = 0;
  for (; map.is_planar && x + kMixLanes <= count; x += kMixLanes) {
    std::array<float, kMixLanes> sums{};
    for (int64_t channel = 0; channel < map.channels; ++channel) {
      for (int64_t lane = 0; lane < kMixLanes; ++lane) {
        sums[lane] += weights[channel] * cells[channel * plane + x + lane];
      }
    }
    std::ranges::copy(sums, row + x);
  }
  for (; x < count; ++x) {
    std::array<float, kMixLanes> sums{};
    int64_t channel = 0;
    for (; !map.is_planar && channel + kMixLanes <= map.channels; channel += kMixLanes) {
      for (int64_t lane = 0; lane < kMixLanes; ++lane) {
        sums[lane] += weights[channel + lane] * cells[x * map.channels + channel + lane];
      }
    }
    float sum = 0;
    for (const float part : sums) sum += part;
    for (; channel < map.channels; ++channel) {
      sum += weights[channel] *
             cells[map.is_planar ? channel * plane + x : x * map.channels + channel];
    }
    row[x] = sum;
  }
}

// `areas` has a count for -1, and then for each class.
Prediction list_classes(Buffer class_map, const std::vector<int64_t>& areas) {
  const auto pixels = static_cast<float>(std::reduce(areas.begin(), areas.end()));
  Prediction prediction{.task = Task::kSemantic, .class_map = std::move(class_map)};
  std::vector<std::pair<int64_t, int64_t>> order;
  for (int64_t index = 1; index < std::ssize(areas); ++index) {
    if (areas[index] > 0) order.emplace_back(-areas[index], index - 1);
  }
  std::ranges::sort(order);
  for (const auto& [less, index] : order) {
    prediction.results.push_back(
        {.index = index, .score = static_cast<float>(-less) / pixels, .area = -less});
  }
  return prediction;
}

Buffer make_class_map(const Transform& transform) {
  return Buffer(transform.x.picture * transform.y.picture * int64_t{sizeof(int16_t)});
}

// -1 for a place outside what the tensor shows.
int64_t cell_at(double place, const AxisTransform& axis, int64_t cells) {
  return axis.shows(place) ? clamp_to(in_cells(place, axis, cells), cells - 1) : -1;
}

}  // namespace

std::optional<MapShape> MapShape::of(const ir::Shape& shape, int64_t width, int64_t height) {
  if (!shape.is_fixed() || shape.elements() == 0) return std::nullopt;
  // Each side may have been rounded by a cell.
  const auto fits = [&](int axis) {
    return std::abs(shape[axis] * width - shape[axis + 1] * height) < std::max(width, height) + 1;
  };
  if (shape.rank() == 3 && fits(1)) return MapShape{shape[1], shape[2], 1, true};
  if (shape.rank() != 4) return std::nullopt;
  if (fits(1) && (!fits(2) || shape[3] <= shape[1])) {
    return MapShape{shape[1], shape[2], shape[3], false};
  }
  return fits(2) ? std::optional(MapShape{shape[2], shape[3], shape[1], true}) : std::nullopt;
}

std::optional<MapShape> Prototypes::find_map(const ir::Shape& shape, int64_t width,
                                             int64_t height) {
  if (shape.rank() != 4 || !shape.is_fixed() || shape.elements() == 0) return std::nullopt;
  for (const int64_t stride : {4, 2, 8}) {
    const int64_t rows = ceil_div(height, stride);
    const int64_t columns = ceil_div(width, stride);
    if (shape[2] == rows && shape[3] == columns) return MapShape{rows, columns, shape[1], true};
    if (shape[1] == rows && shape[2] == columns) return MapShape{rows, columns, shape[3], false};
  }
  return std::nullopt;
}

void add_masks(const Decoding& decoding, Prediction& prediction) {
  const Transform& transform = decoding.transform;
  const auto prototypes =
      Prototypes::among(decoding.outputs, transform.x.tensor, transform.y.tensor);
  if (!prototypes || prediction.results.empty()) return;
  MapShape map = prototypes->map;
  const Output& output = decoding.outputs[prototypes->output];
  // Where all three sizes are equal, only the model's input tells the layout.
  if (map.channels == map.rows && map.channels == map.columns) {
    map.is_planar = !decoding.has_channels_last;
  }
  std::vector<float> room;
  const float* cells = output.reals(0, output.elements(), room);
  std::vector<Result> kept;
  for (Result& result : prediction.results) {
    const Box& box = result.box;
    const Window x(transform.x, map.columns, box[0], box[2]);
    const Window y(transform.y, map.rows, box[1], box[3]);
    if (!(x.start < x.end && y.start < y.end)) continue;
    Patch patch(x, y);
    for (int64_t row = y.cells.first; row < y.cells.end; ++row) {
      const int64_t first =
          (row * map.columns + x.cells.first) * (map.is_planar ? 1 : map.channels);
      mix_row(cells + first, map, result.weights, x.cells.size(), patch.row(row));
    }
    Mask mask = make_mask(patch, transform);
    result.area = fill(mask, patch, transform);
    if (result.area == 0) continue;
    prediction.masks.push_back(std::move(mask));
    kept.push_back(std::move(result));
  }
  prediction.results = std::move(kept);
}

Prediction paint_classes(std::span<const int16_t> cells, const MapShape& map,
                         const Transform& transform) {
  const int64_t width = transform.x.picture;
  const Rotation rotation(transform.angle);
  Buffer class_map = make_class_map(transform);
  std::vector<int64_t> areas(std::ranges::max(cells) + 2);
  const auto class_at = [&](int64_t row, int64_t column) {
    return row < 0 || column < 0 ? int16_t{-1} : cells[row * map.columns + column];
  };
  // Runs of pixels that share a column of cells, as that column and their count.
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (int64_t x = 0; x < width; ++x) {
    const int64_t column =
        cell_at(transform.x.to_tensor(centre_of_pixel(x)), transform.x, map.columns);
    if (runs.empty() || runs.back().first != column) runs.emplace_back(column, 0);
    ++runs.back().second;
  }
  const auto row_at = [&](int64_t y) {
    return cell_at(transform.y.to_tensor(centre_of_pixel(y)), transform.y, map.rows);
  };
  for (int64_t y = 0; y < transform.y.picture;) {
    int16_t* const line = class_map.data<int16_t>() + y * width;
    int64_t repeats = 1;
    if (transform.angle != 0) {
      for (int64_t x = 0; x < width; ++x) {
        const Point place = in_tensor(transform, rotation, x, y);
        line[x] = class_at(cell_at(place.y, transform.y, map.rows),
                           cell_at(place.x, transform.x, map.columns));
        ++areas[line[x] + 1];
      }
    } else {
      const int64_t row = row_at(y);
      while (y + repeats < transform.y.picture && row_at(y + repeats) == row) ++repeats;
      int16_t* next = line;
      for (size_t run = 0; run < runs.size();) {
        const int16_t index = class_at(row, runs[run].first);
        int64_t count = 0;
        while (run < runs.size() && class_at(row, runs[run].first) == index)
          count += runs[run++].second;
        next = std::fill_n(next, count, index);
        areas[index + 1] += count * repeats;
      }
      for (int64_t copy = 1; copy < repeats; ++copy) std::copy_n(line, width, line + copy * width);
    }
    y += repeats;
  }
  return list_classes(std::move(class_map), areas);
}

Prediction paint_foreground(std::span<const float> cells, float level, const MapShape& map,
                            const Transform& transform) {
  // A map of one cell marks all that the tensor shows as class 0.
  const int16_t background = 0;
  Prediction whole = paint_classes({&background, 1}, {1, 1, 1, true}, transform);
  Patch patch({transform.x, map.columns, 0, INFINITY}, {transform.y, map.rows, 0, INFINITY});
  for (int64_t row = patch.y.cells.first; row < patch.y.cells.end; ++row) {
    for (int64_t column = 0; column < patch.x.cells.size(); ++column) {
      patch.row(row)[column] = cells[row * map.columns + patch.x.cells.first + column] - level;
    }
  }
  Mask mask = make_mask(patch, transform);
  const int64_t area = fill(mask, patch, transform);
  for (int64_t y = 0; y < mask.height; ++y) {
    int16_t* line =
        whole.class_map.data<int16_t>() + (mask.top + y) * transform.x.picture + mask.left;
    const uint8_t* pixels = mask.pixels.data<uint8_t>() + y * mask.width;
    for (int64_t x = 0; x < mask.width; ++x) line[x] = pixels[x] != 0 ? int16_t{1} : line[x];
  }
  const int64_t seen = whole.results.empty() ? 0 : whole.results[0].area;
  const int64_t unseen = transform.x.picture * transform.y.picture - seen;
  return list_classes(std::move(whole.class_map), {unseen, seen - area, area});
}

}  // namespace npu::vision
