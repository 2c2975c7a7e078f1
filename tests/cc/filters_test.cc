// The filters and the measures of masks, against their definitions.
#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <thread>
#include <vector>

#include "cc/core/image/components.h"
#include "cc/core/image/distance.h"
#include "cc/core/image/rank_filter.h"
#include "cc/core/image/separable_filter.h"
#include "tests/cc/check.h"

namespace tf_plugin {
namespace {

constexpr int64_t kBatch = 2;
constexpr int kFill = 7;

template <class T>
void Randomize(const FencedArray<T>& array, int least, int most) {
  std::mt19937 random(array.end() - array.begin());
  for (T& value : array) value = least + static_cast<int>(random() % (most - least + 1));
}

// Cuts the units in three, and gives each part a thread.
template <class Work>
void InThreads(int64_t size, const Work& work) {
  std::vector<std::thread> threads;
  for (int i = 0; i < 3; ++i) threads.emplace_back(work, size * i / 3, size * (i + 1) / 3);
  for (std::thread& thread : threads) thread.join();
}

int64_t Mirrored(int64_t at, int64_t size, Padding padding) {
  const int repeats = padding == Padding::kSymmetric;
  return at < 0 ? -at - repeats : at >= size ? 2 * (size - 1) - at + repeats : at;
}

template <class T>
std::vector<double> WindowAt(const FilterWindow& w, const T* images, int64_t index) {
  const int64_t height = w.down.size, width = w.across.size, pixel = index / w.channels;
  const T* image = images + pixel / (height * width) * height * w.row_size() + index % w.channels;
  std::vector<double> values;
  for (int64_t i = 0; i < w.down.taps * w.across.taps; ++i) {
    const int64_t y = pixel / width % height + i / w.across.taps - (w.down.taps - 1) / 2;
    const int64_t x = pixel % width + i % w.across.taps - (w.across.taps - 1) / 2;
    const int64_t row = Mirrored(y, height, w.padding), column = Mirrored(x, width, w.padding);
    const bool is_fill =
        w.padding == Padding::kConstant && (y < 0 || x < 0 || y >= height || x >= width);
    values.push_back(is_fill ? kFill : image[(row * width + column) * w.channels]);
  }
  return values;
}

template <class T>
void CheckFilters(const FilterWindow& w, InstructionSet set) {
  const int64_t rows = kBatch * w.down.size, size = rows * w.row_size();
  const int64_t area = w.down.taps * w.across.taps;
  const FencedArray<T> images(size), output(size);
  Randomize(images, std::is_signed_v<T> ? -255 : 0, 255);
  for (const int64_t rank : {area / 2, area - 1}) {
    const RankFilter<T> filter = {w, rank, kFill, images.data(), output.data()};
    InThreads(rows, [&](int64_t begin, int64_t end) { filter.Run(begin, end, set); });
    for (int64_t i = 0; i < size; ++i) {
      std::vector<double> values = WindowAt(w, images.data(), i);
      std::nth_element(values.begin(), values.begin() + rank, values.end());
      CHECK(output[i] == values[rank]);
    }
  }
  if constexpr (!std::is_same_v<T, int64_t>) {
    // Weights that rise along the window, and sum to 1.
    std::vector<typename SeparableFilter<T>::Weight> down(w.down.taps), across(w.across.taps);
    for (auto* weights : {&down, &across}) {
      const size_t taps = weights->size();
      for (size_t i = 0; i < taps; ++i) (*weights)[i] = 2.0 * (i + 1) / (taps * (taps + 1));
    }
    const SeparableFilter<T> filter = {w,     down.data(),   across.data(),
                                       kFill, images.data(), output.data()};
    InThreads(rows, [&](int64_t begin, int64_t end) { filter.Run(begin, end, set); });
    for (int64_t i = 0; i < size; ++i) {
      const std::vector<double> values = WindowAt(w, images.data(), i);
      double lost = -static_cast<double>(output[i]);
      for (int64_t k = 0; k < area; ++k)
        lost += values[k] * down[k / w.across.taps] * across[k % w.across.taps];
      CHECK(lost > -1e-3 && lost < (std::is_integral_v<T> ? 1 : 1e-3));
    }
  }
}

void Filters(InstructionSet set) {
  for (const Padding padding : {Padding::kConstant, Padding::kReflect, Padding::kSymmetric}) {
    // Rows that are shorter and longer than a step, and windows of more pixels than a byte counts.
    for (const FilterWindow& window : {FilterWindow{{4, 3}, {23, 3}, 3, padding},
                                       {{3, 5}, {67, 5}, 1, padding},
                                       {{2, 3}, {2, 3}, 1, padding},
                                       {{5, 4}, {17, 7}, 4, padding},
                                       {{1, 1}, {5, 2}, 2, padding},
                                       {{9, 17}, {9, 16}, 1, padding}}) {
      CheckFilters<uint8_t>(window, set);
      CheckFilters<int64_t>(window, set);
      CheckFilters<float>(window, set);
      CheckFilters<double>(window, set);
    }
  }
}

// The columns have every sum that bytes can have. The last window is too large for 16 bits.
void MeansOfBytesAreExact(InstructionSet set) {
  for (const int64_t taps : {2, 3, 5, 9, 25, 49, 121, 127, 128, 129}) {
    const int64_t sums = 255 * taps + 1;
    const FencedArray<uint8_t> images(taps * sums), output(taps * sums);
    for (int64_t i = 0; i < taps * sums; ++i) images[i] = (i % sums + i / sums) / taps;
    const std::vector<float> down(taps, 1.0 / taps), across = {1};
    const FilterWindow window = {{taps, taps}, {sums, 1}, 1, Padding::kReflect};
    const int64_t row = (taps - 1) / 2;
    SeparableFilter<uint8_t>{window, down.data(), across.data(), 0, images.data(), output.data()}
        .Run(row, row + 1, set);
    for (int64_t sum = 0; sum < sums; ++sum) CHECK(output[row * sums + sum] == sum / taps);
  }
}

// A network of minima and maxima that is right for zeros and ones is right for all numbers. Each
// channel is one way to give the five columns from 0 to 5 ones.
void MedianOfEveryCountOfOnes(InstructionSet set) {
  constexpr int64_t kCases = 6 * 6 * 6 * 6 * 6;
  const FencedArray<uint8_t> images(25 * kCases), output(25 * kCases);
  std::vector<int> ones(kCases);
  for (int64_t c = 0; c < kCases; ++c) {
    for (int64_t x = 0, digits = c; x < 5; ++x, digits /= 6) {
      for (int64_t y = 0; y < digits % 6; ++y, ++ones[c]) images[(5 * y + x) * kCases + c] = 1;
    }
  }
  const FilterWindow window = {{5, 5}, {5, 5}, kCases, Padding::kConstant};
  RankFilter<uint8_t>{window, 12, 0, images.data(), output.data()}.Run(2, 3, set);
  for (int64_t c = 0; c < kCases; ++c) CHECK(output[12 * kCases + c] == (ones[c] > 12));
}

void NanSortsLast(InstructionSet set) {
  const float nan = std::numeric_limits<float>::quiet_NaN(), inf = HUGE_VALF;
  const float images[] = {-nan, 1, -inf, nan, inf, 2, -1, 3, -nan};
  float output[9];
  RankFilter<float>{{{3, 3}, {3, 3}, 1, Padding::kConstant}, 4, nan, images, output}.Run(0, 3, set);
  CHECK(output[4] == 3 && std::isnan(output[0]));
}

void Distances() {
  constexpr int64_t kHeight = 13, kWidth = 21, kChannels = 2, kArea = kHeight * kWidth;
  const FencedArray<uint8_t> images(kBatch * kArea * kChannels);
  const FencedArray<double> output(kBatch * kArea * kChannels);
  for (const int most : {1, 20, 255}) {
    Randomize(images, most == 255, most);
    const DistanceTransform<double> transform = {kHeight, kWidth, kChannels, images.data(),
                                                 output.data()};
    InThreads(kBatch * kWidth * kChannels, [&](int64_t a, int64_t b) { transform.Columns(a, b); });
    InThreads(kBatch * kHeight, [&](int64_t a, int64_t b) { transform.Rows(a, b); });
    for (int64_t i = 0; i < kBatch * kArea * kChannels; ++i) {
      const int64_t own = i / kChannels % kArea;
      double least = std::numeric_limits<double>::max();
      for (int64_t other = 0; other < kArea; ++other) {
        const double dy = other / kWidth - own / kWidth, dx = other % kWidth - own % kWidth;
        if (!images[i + (other - own) * kChannels]) least = std::min(least, dx * dx + dy * dy);
      }
      CHECK(output[i] == std::sqrt(least));
    }
  }
}

void Components() {
  constexpr int64_t kHeight = 19, kWidth = 37, kSize = 3 * kHeight * kWidth;
  const Workers workers = {3, [](int64_t tasks, const Workers::Task& task) {
                             InThreads(tasks, [&](int64_t begin, int64_t end) {
                               while (begin < end) task(begin++);
                             });
                           }};
  const FencedArray<uint8_t> images(kSize);
  const FencedArray<int32_t> labels(kSize);
  for (const int most : {1, 2}) {
    Randomize(images, 0, most);
    LabelComponents<uint8_t>(images.data(), 3, kHeight, kWidth, labels.data(), workers);
    std::vector<int32_t> flooded(kSize);
    for (int64_t first = 0, count = 0; first < kSize; ++first) {
      if (!images[first] || flooded[first]) continue;
      ++count;
      for (std::vector<int64_t> open = {first}; !open.empty();) {
        const int64_t i = open.back(), x = i % kWidth, y = i / kWidth % kHeight;
        open.pop_back();
        if (flooded[i] || images[i] != images[first]) continue;
        flooded[i] = count;
        open.insert(open.end(), {i - (x > 0), i + (x < kWidth - 1), i - kWidth * (y > 0),
                                 i + kWidth * (y < kHeight - 1)});
      }
    }
    CHECK(std::equal(flooded.begin(), flooded.end(), labels.begin()));
  }
}

}  // namespace
}  // namespace tf_plugin

int main() {
  using namespace tf_plugin;
  OnEveryInstructionSet(Filters, MeansOfBytesAreExact, MedianOfEveryCountOfOnes, NanSortsLast);
  Distances();
  Components();
}
