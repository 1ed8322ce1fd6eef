#pragma once

#include <cstdint>

namespace npu::vision {

struct Point {
  double x;
  double y;
};

// Clockwise on a screen, in radians.
struct Rotation {
  explicit Rotation(double angle);

  Point apply(Point p) const { return {p.x * cosine - p.y * sine, p.x * sine + p.y * cosine}; }
  Point undo(Point p) const { return {p.x * cosine + p.y * sine, p.y * cosine - p.x * sine}; }

  double cosine;
  double sine;
};

// On one axis, a place in the picture is at `place * scale + offset` in the tensor.
struct AxisTransform {
  double to_tensor(double place) const { return place * scale + offset; }
  double to_picture(double place) const { return (place - offset) / scale; }
  // Whether a place in the tensor lies between its bars.
  bool shows(double place) const {
    return place >= static_cast<double>(bar_before) &&
           place < static_cast<double>(tensor - bar_after);
  }

  int64_t picture;
  int64_t tensor;
  double scale;
  double offset;
  // The tensor's pixels at each end that are bars around a region, and hide part of the picture.
  int64_t bar_before = 0;
  int64_t bar_after = 0;
};

struct Transform {
  // Refuses one that `prepare` cannot have made.
  void check() const;
  Point to_picture(Point p) const {
    return Rotation(angle).apply({x.to_picture(p.x), y.to_picture(p.y)});
  }

  AxisTransform x;
  AxisTransform y;
  // Of the region. The picture is turned back by it, about its corner, before it is scaled.
  double angle = 0;
};

}  // namespace npu::vision
