// The walk that the filters share. For each row of output, one pass goes down the window's rows and
// writes padded lines, and a second goes across those. So memory is read once, and the rest of the
// work is in the first cache. Channels need no code: a pixel's neighbour is `channels` further on.
#ifndef TF_PLUGIN_CC_CORE_IMAGE_FILTER_ROWS_H_
#define TF_PLUGIN_CC_CORE_IMAGE_FILTER_ROWS_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cc/core/image/filter_window.h"
#include "cc/core/runtime/buffer.h"

namespace tf_plugin {

// The most elements that a pass takes at a time. A row's last step overlaps the one before it.
constexpr int64_t kLongestFilterStep = 64;

// How many elements the passes take for a row. Shorter rows are copied to a place that has room.
inline int64_t PassLength(const FilterWindow& window) {
  return std::max(window.row_size(), kLongestFilterStep);
}

// Calls `filter(rows, output_row)` for the rows from `begin` to `end`, counted through the batch.
// `rows` has one for each tap, which is null for a row of fill. `filter` may change the list.
template <class T, class Filter>
void ForEachFilterRow(const FilterWindow& window, const T* images, T* output, int64_t begin,
                      int64_t end, const Filter& filter) {
  const FilterAxis down = window.down;
  const int64_t size = window.row_size(), length = PassLength(window);
  std::vector<T> copies(size < length ? (down.taps + 1) * length : 0);
  std::vector<const T*> rows(down.taps);
  for (int64_t row = begin, y = begin % down.size; row < end; ++row) {
    for (int64_t i = 0; i < down.taps; ++i) {
      const int64_t source = down.Source(y + i - down.before(), window.padding);
      rows[i] = source < 0 ? nullptr : images + (row - y + source) * size;
      if (size < length && rows[i]) {
        rows[i] = std::copy_n(rows[i], size, &copies[(i + 1) * length]) - size;
      }
    }
    filter(rows.data(), size < length ? copies.data() : output + row * size);
    if (size < length) std::copy_n(copies.data(), size, output + row * size);
    if (++y == down.size) y = 0;
  }
}

// What lies between the two passes: lines with room for the padding on each side.
template <class T>
class PaddedLines {
 public:
  PaddedLines(const FilterWindow& window, int64_t count)
      : count_(count),
        margin_(Aligned(window.across.after() * window.channels)),
        stride_(Aligned(PassLength(window)) + 2 * margin_),
        memory_(count * stride_),
        is_constant_(window.padding == Padding::kConstant) {
    std::fill_n(memory_.data(), count * stride_, T());
    const FilterAxis across = window.across;
    for (int64_t tap = 0; tap < across.taps - 1; ++tap) {
      const int64_t x = tap - across.before() + (tap < across.before() ? 0 : across.size);
      const int64_t source = across.Source(x, window.padding);
      for (int64_t c = 0; c < window.channels; ++c) {
        copies_.push_back({x * window.channels + c, source * window.channels + c});
      }
    }
  }

  // The first pixel of the first line, which starts a cache line.
  T* first() const { return memory_.data() + margin_; }
  int64_t stride() const { return stride_; }

  // Any `kCount` but 0 is the number of lines, whose loop is then unrolled.
  template <int kCount>
  void Pad(T fill) const {
    T* const lines = first();
    const int64_t count = kCount ? kCount : count_, stride = stride_;
    const bool is_constant = is_constant_;
    for (const Copy copy : copies_) {
      for (int64_t i = 0; i < count; ++i) {
        lines[i * stride + copy.to] = is_constant ? fill : lines[i * stride + copy.from];
      }
    }
  }

 private:
  struct Copy {
    int64_t to, from;
  };

  static int64_t Aligned(int64_t size) {
    constexpr int64_t kUnit = BlockCache::kAlignment / sizeof(T);
    return (size + kUnit - 1) / kUnit * kUnit;
  }

  const int64_t count_, margin_, stride_;
  const Buffer<T> memory_;
  const bool is_constant_;
  std::vector<Copy> copies_;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_IMAGE_FILTER_ROWS_H_
