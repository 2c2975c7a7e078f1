#include "cc/core/image/boxes.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace tf_plugin {
namespace {

Box Swapped(const Box& box, bool swap) { return swap ? Box{box[1], box[0], box[3], box[2]} : box; }

// As (left, top, right, bottom) in pixels.
Box ToCorners(Box box, BoxFormat format, ImageSize size) {
  box = Swapped(box, format.y_first);
  for (int axis = 0; axis < 2; ++axis) {
    double &start = box[axis], &end = box[axis + 2];
    if (format.centred) start -= end / 2;
    if (format.has_sides) end += start;
    const double unit = !format.relative ? 1 : axis == 0 ? size.width : size.height;
    start *= unit;
    end *= unit;
  }
  return box;
}

Box FromCorners(Box box, BoxFormat format, ImageSize size) {
  for (int axis = 0; axis < 2; ++axis) {
    double &start = box[axis], &end = box[axis + 2];
    const double unit = !format.relative ? 1 : axis == 0 ? size.width : size.height;
    start /= unit;
    end /= unit;
    if (format.has_sides) end -= start;
    if (format.centred) start += end / 2;
  }
  return Swapped(box, format.y_first);
}

double Area(const Box& box) {
  return std::max(box[2] - box[0], 0.0) * std::max(box[3] - box[1], 0.0);
}

// The upright box around where the corners land. There is none across a horizon.
std::optional<Box> Enclosing(const Box& box, const float* t) {
  Box bounds = {HUGE_VAL, HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
  int in_front = 0;
  for (int corner = 0; corner < 4; ++corner) {
    // Boxes are measured at pixel edges, and transforms at their centres.
    const double u = box[corner % 2 * 2] - 0.5, v = box[corner / 2 * 2 + 1] - 0.5;
    const double a = t[0] - u * t[6], b = t[1] - u * t[7], c = t[3] - v * t[6], d = t[4] - v * t[7];
    const double determinant = a * d - b * c;
    const double landed[] = {(d * (u - t[2]) - b * (v - t[5])) / determinant + 0.5,
                             (a * (v - t[5]) - c * (u - t[2])) / determinant + 0.5};
    in_front += determinant > 0;
    for (int axis = 0; axis < 2; ++axis) {
      if (!std::isfinite(landed[axis])) return std::nullopt;
      bounds[axis] = std::min(bounds[axis], landed[axis]);
      bounds[axis + 2] = std::max(bounds[axis + 2], landed[axis]);
    }
  }
  return in_front % 4 == 0 ? std::optional(bounds) : std::nullopt;
}

}  // namespace

BoxFormat BoxFormat::Named(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  return {has("rel"), has("center"), has("w"), name[name.size() - 4] == 'y'};
}

bool MoveBox(const BoxWarp& warp, Box& box) {
  const Box corners = ToCorners(box, warp.format, warp.input);
  if (!(Area(corners) > 0)) return false;
  box = {};
  const std::optional<Box> moved = Enclosing(corners, warp.transform);
  if (!moved) return false;
  // A side that rounding has pushed just off an edge of the frame counts as lying on it.
  const double slack = 2e-6 * std::max(warp.output.width, warp.output.height);
  Box clipped, snapped, in_view;
  for (int i = 0; i < 4; ++i) {
    const double side = i % 2 == 0 ? warp.output.width : warp.output.height, x = (*moved)[i];
    clipped[i] = std::max(std::min(x, side), 0.0);
    snapped[i] = std::abs(x - side) < slack ? side : std::abs(x) < slack ? 0 : x;
    in_view[i] = std::max(std::min(snapped[i], side), 0.0);
  }
  const double seen = Area(in_view), whole = Area(snapped);
  const bool visible = seen > 0 && seen >= warp.min_visibility * (1 - 1e-5) * whole;
  if (visible || !warp.erase) box = FromCorners(clipped, warp.format, warp.output);
  return visible;
}

}  // namespace tf_plugin
