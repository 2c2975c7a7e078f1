// Shapes, and where the elements of a smaller array fall in a larger one.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_BROADCAST_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_BROADCAST_H_

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tf_plugin {

using Shape = std::vector<int64_t>;

class Broadcast {
 public:
  Broadcast() = default;

  // `small` must broadcast to `large`, and `large` must not be empty.
  Broadcast(const Shape& small, const Shape& large) {
    int64_t stride = 1;
    for (size_t back = 1; back <= large.size(); ++back) {
      const int64_t size = large[large.size() - back];
      if (size == 1) continue;
      const bool moves = back <= small.size() && small[small.size() - back] != 1;
      if (axes_.empty() || moves != (axes_.back().stride > 0)) axes_.push_back({1, moves * stride});
      axes_.back().size *= size;
      if (moves) stride *= size;
    }
    if (axes_.empty()) axes_.push_back({1, 1});
  }

  // Whether a run is consecutive elements of the small array, or else one of them repeated.
  bool moves() const { return axes_[0].stride > 0; }

  // After this many elements of the large array, those of the small one repeat.
  int64_t period() const {
    int64_t period = 1;
    for (const Axis& axis : axes_)
      period *= &axis == &axes_.back() && axis.stride == 0 ? 1 : axis.size;
    return period;
  }

  bool HasShortRows() const { return axes_[0].size < 16; }

  // Covers `count` elements of the large array from `first` by calls of
  // `run(index in the small array, elements done, elements in this run)`.
  template <class Run>
  void ForEachRun(int64_t first, int64_t count, const Run& run) const {
    ForEachPatch(first, count,
                 [&](int64_t index, int64_t stride, int64_t done, int64_t rows, int64_t columns) {
                   for (int64_t row = 0; row < rows; ++row)
                     run(index + row * stride, done + row * columns, columns);
                 });
  }

  // As ForEachRun, by calls of `visit(index in the small array, elements done)`. It goes down the
  // columns, which makes long loops of short rows.
  template <class Visit>
  void ForEachElement(int64_t first, int64_t count, Visit visit) const {
    ForEachPatch(first, count,
                 [&](int64_t index, int64_t stride, int64_t done, int64_t rows, int64_t columns) {
                   for (int64_t column = 0; column < columns; ++column, index += axes_[0].stride) {
                     for (int64_t row = 0; row < rows; ++row)
                       visit(index + row * stride, done + row * columns + column);
                   }
                 });
  }

 private:
  // Calls `patch(index in the small array, its stride between rows, elements done, rows, columns)`.
  template <class Patch>
  void ForEachPatch(int64_t first, int64_t count, const Patch& patch) const {
    const Axis inner = axes_[0], next = axes_.size() > 1 ? axes_[1] : Axis{1, 0};
    for (int64_t done = 0; done < count;) {
      int64_t rest = (first + done) / inner.size;
      const int64_t column = (first + done) % inner.size,
                    columns = std::min(inner.size - column, count - done);
      const int64_t rows = columns < inner.size
                               ? 1
                               : std::min(next.size - rest % next.size, (count - done) / columns);
      int64_t index = column * inner.stride;
      for (size_t axis = 1; axis < axes_.size(); rest /= axes_[axis++].size) {
        index += rest % axes_[axis].size * axes_[axis].stride;
      }
      patch(index, next.stride, done, rows, columns);
      done += rows * columns;
    }
  }

  struct Axis {
    int64_t size, stride;
  };
  std::vector<Axis> axes_;  // Innermost first. Neighbours that both move, or both stay, are merged.
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_BROADCAST_H_
