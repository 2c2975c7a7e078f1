// Cuts a pass into rows, along which each access either moves or stays.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_ROWS_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_ROWS_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cc/core/elementwise/plan.h"

namespace tf_plugin {

class Rows {
 public:
  // The pass must have more than one element.
  explicit Rows(const Pass& pass) {
    const size_t count = pass.accesses.size();
    std::vector<int64_t> below(count, 1);
    for (size_t back = 1; back <= pass.shape.size(); ++back) {
      Axis axis{pass.shape[pass.shape.size() - back], std::vector<int64_t>(count)};
      if (axis.size == 1) continue;
      bool continues = !axes_.empty();
      for (size_t a = 0; a < count; ++a) {
        const Shape& shape = pass.accesses[a].shape;
        if (back <= shape.size() && shape[shape.size() - back] != 1) {
          axis.strides[a] = below[a];
          below[a] *= axis.size;
        }
        continues = continues && (axis.strides[a] > 0) == (axes_.back().strides[a] > 0);
      }
      if (continues) {
        axes_.back().size *= axis.size;
      } else {
        axes_.push_back(std::move(axis));
      }
    }
    while (axes_.size() < 3) axes_.push_back({1, std::vector<int64_t>(count)});
  }

  int64_t columns() const { return axes_[0].size; }
  bool moves(size_t access) const { return axes_[0].strides[access] > 0; }
  int64_t stride(size_t access) const { return axes_[1].strides[access]; }

  // Covers the pass's elements from `first` to `end` by calls of `run(rows, columns)`. Before each,
  // `indices` is set to where each access starts. No call has more than `widest` columns.
  template <class Run>
  void ForEachPatch(int64_t first, int64_t end, int64_t widest, int64_t* indices,
                    const Run& run) const {
    const size_t count = axes_[0].strides.size();
    while (first < end) {
      std::fill_n(indices, count, 0);
      int64_t rest = first, places[3] = {};
      for (size_t k = 0; rest > 0; rest /= axes_[k++].size) {
        const int64_t place = rest % axes_[k].size;
        if (k < 3) places[k] = place;
        for (size_t a = 0; a < count; ++a) indices[a] += place * axes_[k].strides[a];
      }
      const int64_t width = std::min({columns() - places[0], end - first, widest});
      const int64_t rows =
          width < columns() ? 1 : std::min(axes_[1].size - places[1], (end - first) / width);
      // Whole planes follow one another without any division.
      const int64_t size = rows * width;
      const bool whole = size == columns() * axes_[1].size;
      for (int64_t planes = whole ? axes_[2].size - places[2] : 1;
           planes > 0 && first + size <= end; --planes) {
        run(rows, width);
        first += size;
        for (size_t a = 0; a < count; ++a) indices[a] += axes_[2].strides[a];
      }
    }
  }

 private:
  struct Axis {
    int64_t size;
    std::vector<int64_t> strides;  // For each access, in elements.
  };
  std::vector<Axis>
      axes_;  // Innermost first. Neighbours that every access treats alike are merged.
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_ROWS_H_
