#include "cc/core/image/augment.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "cc/core/runtime/buffer.h"

namespace tf_plugin {
namespace {

// A strip of this size stays in the second level of cache.
constexpr int64_t kStripBytes = 192 << 10;

// A batch of that image alone.
Warp WarpOfImage(const Augmentation& augmentation, int64_t index) {
  Warp warp = augmentation.warp;
  SourceBatch& batch = warp.batch;
  const int64_t points = warp.positions.points;
  const auto skip = [&](const void* start, int64_t elements) {
    return static_cast<const char*>(start) + index * elements * augmentation.input_bytes;
  };
  batch.pixels = skip(batch.pixels, batch.height * batch.width * batch.channels);
  batch.fill = skip(batch.fill, batch.fill_stride);
  warp.positions.transforms += index * warp.positions.transform_stride;
  warp.output =
      static_cast<char*>(warp.output) + index * points * batch.channels * augmentation.output_bytes;
  if (warp.flow != nullptr) warp.flow += index * points * 2;
  if (augmentation.crisp_edges != nullptr) warp.crisp_edges = augmentation.crisp_edges[index];
  return warp;
}

// How each image is cut, which depends on its shape alone.
struct Strips {
  explicit Strips(const Augmentation& augmentation)
      : height(augmentation.warp.positions.rows()),
        width(augmentation.warp.positions.row_length),
        row_size(width * augmentation.warp.batch.channels),
        rows(std::max<int64_t>(kStripBytes / (row_size * augmentation.input_bytes), 1)) {}

  int64_t count() const { return (height + rows - 1) / rows; }
  int64_t begin(int64_t strip) const { return std::min(strip * rows, height); }
  int64_t pixels(int64_t strip) const { return (begin(strip + 1) - begin(strip)) * width; }

  const int64_t height, width, row_size, rows;
};

void AugmentImage(const Augmentation& augmentation, int64_t index, const Workers& workers,
                  InstructionSet set) {
  const Strips strips(augmentation);
  Warp warp = WarpOfImage(augmentation, index);
  const auto sample = [&](int64_t strip) {
    WarpRows(warp, strips.begin(strip), strips.begin(strip + 1), set);
  };
  if (!augmentation.recoloring) return workers.for_each(strips.count(), sample);

  const Recoloring& recoloring = *augmentation.recoloring;
  const Jitter jitter = augmentation.jitter ? augmentation.jitter[index] : Jitter();
  void* const output = warp.output;
  Buffer<char> warped;
  if (recoloring.input != recoloring.output) {
    warped = Buffer<char>(strips.height * strips.row_size * augmentation.input_bytes);
    warp.output = warped.data();
  }
  const auto start = [&](void* image, int64_t strip, int64_t bytes) {
    return static_cast<char*>(image) + strips.begin(strip) * strips.row_size * bytes;
  };
  const auto sampled = [&](int64_t strip) {
    return start(warp.output, strip, augmentation.input_bytes);
  };

  // Contrast needs the mean of the whole image, so with it the strips are gone through twice.
  const bool needs_mean = jitter.contrast != 1;
  std::vector<double> sums(needs_mean ? strips.count() : 0);
  workers.for_each(sums.size(), [&](int64_t strip) {
    sample(strip);
    sums[strip] =
        SumOfGray(recoloring, jitter.brightness, sampled(strip), strips.pixels(strip), set);
  });
  const float mean = std::accumulate(sums.begin(), sums.end(), 0.0) / warp.positions.points;
  workers.for_each(strips.count(), [&](int64_t strip) {
    if (!needs_mean) sample(strip);
    Recolor(recoloring, jitter, mean, sampled(strip), strips.pixels(strip),
            start(output, strip, augmentation.output_bytes), set);
  });
}

}  // namespace

void Augment(const Augmentation& augmentation, const Workers& workers,
             InstructionSet instruction_set) {
  // A thread that has a whole image keeps it in its own cache.
  if (augmentation.count >= std::min<int64_t>(Strips(augmentation).count(), 4 * workers.count)) {
    return workers.for_each(augmentation.count, [&](int64_t index) {
      AugmentImage(augmentation, index, Workers(), instruction_set);
    });
  }
  for (int64_t index = 0; index < augmentation.count; ++index) {
    AugmentImage(augmentation, index, workers, instruction_set);
  }
}

}  // namespace tf_plugin
