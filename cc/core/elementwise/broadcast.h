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

  // Covers `count` elements of the large array from `first` by calls of
  // `run(index in the small array, elements done, elements in this run)`.
  template <class Run>
  void ForEachRun(int64_t first, int64_t count, const Run& run) const {
    const Axis inner = axes_[0], next = axes_.size() > 1 ? axes_[1] : Axis{1, 0};
    for (int64_t done = 0; done < count;) {
      int64_t rest = (first + done) / inner.size, column = (first + done) % inner.size, index = 0;
      int64_t rows = next.size - rest % next.size;
      for (size_t axis = 1; axis < axes_.size(); rest /= axes_[axis++].size) {
        index += rest % axes_[axis].size * axes_[axis].stride;
      }
      for (; rows > 0 && done < count; --rows, index += next.stride, column = 0) {
        const int64_t size = std::min(inner.size - column, count - done);
        run(index + column * inner.stride, done, size);
        done += size;
      }
    }
  }

 private:
  struct Axis {
    int64_t size, stride;
  };
  std::vector<Axis> axes_;  // Innermost first. Neighbours that both move, or both stay, are merged.
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_BROADCAST_H_
