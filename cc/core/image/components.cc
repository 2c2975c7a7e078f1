// Numbers each row's runs of equal pixels, and joins those that touch in a forest. The loops over
// pixels have no branches, which a noisy image would make unpredictable.
#include "cc/core/image/components.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace tf_plugin {
namespace {

// What is known of a pixel that is not zero.
constexpr uint8_t kStartsRun = 1, kMeetsRunAbove = 2, kIsSet = 128;

// Two runs meet at the first pixel where one lies above the other. The top row has no `above`.
template <class T>
void FlagRow(const T* row, const T* above, int64_t width, uint8_t* __restrict flags) {
  const uint8_t meets = above ? kMeetsRunAbove : 0;
  if (!above) above = row;
  flags[0] = row[0] == 0 ? 0 : kIsSet | kStartsRun | (row[0] == above[0] ? meets : 0);
  for (int64_t x = 1; x < width; ++x) {
    const uint8_t starts = row[x] != row[x - 1];
    const uint8_t is_new = starts | (above[x] != above[x - 1]);
    const uint8_t meeting = -((row[x] == above[x]) & is_new) & meets;
    flags[x] = -(row[x] != 0) & (kIsSet | starts | meeting);
  }
}

// Run 0 stands for all zeros. A run's parent never comes after it, so a root is a region's first.
class Runs {
 public:
  int32_t last() const { return parents_.size() - 1; }

  void AddUpTo(int32_t run) {
    const int32_t first = parents_.size();
    parents_.resize(run + 1);
    std::iota(parents_.begin() + first, parents_.end(), first);
  }

  void Join(int32_t a, int32_t b) {
    a = Root(a), b = Root(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

  // Replaces each parent by the region's number, from 1. Returns how many regions there are.
  int32_t Number() {
    int32_t count = 0;
    for (int32_t run = 1; run <= last(); ++run) {
      const bool is_root = parents_[run] == run;
      const int32_t inherited = parents_[parents_[run]];
      count += is_root;
      parents_[run] = is_root ? count : inherited;
    }
    return count;
  }

  // After `Number`, turns the pixels' runs into their labels.
  void Label(int32_t earlier_regions, int32_t* pixels, int64_t size) {
    for (int32_t& number : parents_) number += earlier_regions;
    parents_[0] = 0;
    for (int64_t i = 0; i < size; ++i) pixels[i] = parents_[pixels[i]];
  }

 private:
  int32_t Root(int32_t run) {
    while (parents_[run] != run) run = parents_[run] = parents_[parents_[run]];
    return run;
  }

  std::vector<int32_t> parents_ = {0};
};

// Writes each pixel's run. `meetings` is working memory, as long as the row.
void AddRow(const uint8_t* flags, int64_t width, int32_t* row, int32_t* meetings, Runs& runs) {
  int32_t run = runs.last();
  int64_t count = 0;
  for (int64_t x = 0; x < width; ++x) {
    const uint8_t flag = flags[x];
    run += flag & kStartsRun;
    row[x] = run & -(flag / kIsSet);
    meetings[count] = x;
    count += (flag & kMeetsRunAbove) != 0;
  }
  runs.AddUpTo(run);
  for (int64_t i = 0; i < count; ++i) runs.Join(row[meetings[i]], row[meetings[i] - width]);
}

}  // namespace

template <class T>
void LabelComponents(const T* images, int64_t batch, int64_t height, int64_t width, int32_t* labels,
                     const Workers& workers) {
  const int64_t size = height * width;
  std::vector<Runs> runs(batch);
  std::vector<int32_t> regions(batch + 1);
  workers.for_each(batch, [&](int64_t image) {
    std::vector<uint8_t> flags(width);
    std::vector<int32_t> meetings(width);
    Runs found;  // Its neighbours in the list belong to other threads.
    for (int64_t y = 0, at = image * size; y < height; ++y, at += width) {
      FlagRow(images + at, y ? images + at - width : nullptr, width, flags.data());
      AddRow(flags.data(), width, labels + at, meetings.data(), found);
    }
    regions[image + 1] = found.Number();
    runs[image] = std::move(found);
  });
  std::partial_sum(regions.begin(), regions.end(), regions.begin());
  workers.for_each(batch, [&](int64_t image) {
    runs[image].Label(regions[image], labels + image * size, size);
  });
}

template void LabelComponents(const uint8_t*, int64_t, int64_t, int64_t, int32_t*, const Workers&);
template void LabelComponents(const int32_t*, int64_t, int64_t, int64_t, int32_t*, const Workers&);
template void LabelComponents(const int64_t*, int64_t, int64_t, int64_t, int32_t*, const Workers&);
template void LabelComponents(const float*, int64_t, int64_t, int64_t, int32_t*, const Workers&);
template void LabelComponents(const double*, int64_t, int64_t, int64_t, int32_t*, const Workers&);

}  // namespace tf_plugin
