// After Felzenszwalb and Huttenlocher, "Distance transforms of sampled functions", 2012. The column
// at x, whose nearest zero is g away, offers the squared distance (p - x)^2 + g^2 to the pixel at
// p. The least offers form the lower envelope of those parabolas.
#include "cc/core/image/distance.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace tf_plugin {
namespace {

template <class T>
constexpr T kNoZero = std::numeric_limits<T>::infinity();

// Without the p^2 that all of them share, a parabola is a line.
struct Parabola {
  int64_t At(int64_t p) const { return at_zero - 2 * x * p; }
  int64_t x, at_zero;
};

// Whether `b` is nowhere below both of its neighbours. In integers, this is exact.
bool IsHidden(Parabola a, Parabola b, Parabola c) {
  return __int128{b.at_zero - a.at_zero} * (c.x - b.x) >=
         __int128{c.at_zero - b.at_zero} * (b.x - a.x);
}

template <class T>
void TransformLine(T* line, int64_t size, int64_t step, Parabola* envelope) {
  int64_t count = 0;
  for (int64_t x = 0; x < size; ++x) {
    if (line[x * step] == kNoZero<T>) continue;
    const int64_t g = line[x * step];
    const Parabola next = {x, x * x + g * g};
    while (count > 1 && IsHidden(envelope[count - 2], envelope[count - 1], next)) --count;
    envelope[count++] = next;
  }
  if (count == 0) {
    for (int64_t p = 0; p < size; ++p) line[p * step] = std::sqrt(std::numeric_limits<T>::max());
    return;
  }
  envelope[count] = {0, std::numeric_limits<int64_t>::max()};  // It is never the lowest.
  const Parabola* lowest = envelope;
  for (int64_t p = 0; p < size; ++p) {
    while (lowest[1].At(p) < lowest->At(p)) ++lowest;
    line[p * step] = std::sqrt(static_cast<T>(lowest->At(p) + p * p));
  }
}

}  // namespace

template <class T>
void DistanceTransform<T>::Columns(int64_t begin, int64_t end) const {
  const int64_t row_size = width * channels;
  while (begin < end) {
    const int64_t column = begin % row_size, count = std::min(end - begin, row_size - column);
    const uint8_t* const pixels = images + (begin - column) * height + column;
    T* const top = output + (begin - column) * height + column;
    for (int64_t i = 0; i < count; ++i) top[i] = pixels[i] ? kNoZero<T> : 0;
    for (int64_t at = row_size; at < height * row_size; at += row_size) {
      for (int64_t i = at; i < at + count; ++i) {
        top[i] = std::min<T>(top[i - row_size] + 1, pixels[i] ? kNoZero<T> : 0);
      }
    }
    for (int64_t at = (height - 2) * row_size; at >= 0; at -= row_size) {
      for (int64_t i = at; i < at + count; ++i) top[i] = std::min(top[i], top[i + row_size] + 1);
    }
    begin += count;
  }
}

template <class T>
void DistanceTransform<T>::Rows(int64_t begin, int64_t end) const {
  std::vector<Parabola> envelope(width + 1);
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t c = 0; c < channels; ++c) {
      TransformLine(output + row * width * channels + c, width, channels, envelope.data());
    }
  }
}

template struct DistanceTransform<float>;
template struct DistanceTransform<double>;

}  // namespace tf_plugin
