#include "cc/core/image/warp.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "cc/core/image/augment.h"
#include "cc/core/image/warp_gradient.h"
#include "tests/cc/check.h"

namespace tf_plugin {
namespace {

using Transform = std::array<float, 8>;
constexpr double kFill = 7;

// The pixel at `index` of the endlessly extended axis, or -1 for the fill.
int64_t Extend(double index, int64_t size, FillMode mode) {
  if (mode == FillMode::kConstant) return index >= 0 && index < size ? index : -1;
  if (mode == FillMode::kNearest) return std::clamp<double>(index, 0, size - 1);
  const int64_t period = mode == FillMode::kWrap      ? size
                         : mode == FillMode::kReflect ? 2 * size
                                                      : std::max<int64_t>(2 * size - 2, 1);
  const int64_t within = (static_cast<int64_t>(std::fmod(index, period)) + period) % period;
  return within < size ? within : period - within - (mode == FillMode::kReflect);
}

template <class T>
double Expected(const SourceImage<T>& image, Interpolation interpolation, const Transform& t,
                float x, float y, int64_t channel) {
  const float k = (t[6] * x + t[7] * y) + 1;
  const double u = ((t[0] * x + t[1] * y) + t[2]) / k, v = ((t[3] * x + t[4] * y) + t[5]) / k;
  if (!std::isfinite(u) || !std::isfinite(v)) return kFill;
  const auto at = [&](double row, double column) {
    const int64_t r = Extend(row, image.height, image.fill_mode);
    const int64_t c = Extend(column, image.width, image.fill_mode);
    return r < 0 || c < 0 ? kFill : image.pixels[(r * image.width + c) * image.channels + channel];
  };
  const double left = std::floor(u), top = std::floor(v), a = u - left, d = v - top;
  if (interpolation == Interpolation::kNearest) {
    // Ties have tests of their own, against the stock op.
    const bool near_tie = std::abs(a - 0.5) < 1e-4 || std::abs(d - 0.5) < 1e-4;
    return near_tie ? NAN : at(std::round(v), std::round(u));
  }
  return (1 - d) * ((1 - a) * at(top, left) + a * at(top, left + 1)) +
         d * ((1 - a) * at(top + 1, left) + a * at(top + 1, left + 1));
}

Transform RandomTransform(std::mt19937& random) {
  std::normal_distribution<float> normal;
  Transform t = {1, 0, std::round(4 * normal(random)), 0, 1, std::round(normal(random)), 0, 0};
  const int kind = random() % 5;
  for (int i = 0; i < (kind == 0 ? 0 : kind == 1 ? 8 : 6); ++i) {
    t[i] += normal(random) * (i < 6 ? 0.3f : 0.02f);
  }
  constexpr float kHostile[] = {NAN, INFINITY, -INFINITY, 3e38f, -1e9f, 5e6f, -3e6f, 1e-40f};
  if (kind == 4) t[random() % 8] = kHostile[random() % 8];
  return t;
}

// Every array ends at a fence, so this also shows that nothing is touched past the last pixel.
template <class T>
void CheckRandomWarps(ElementType type, InstructionSet set) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    constexpr int64_t kChannels[] = {1, 2, 3, 4, 5, 9, 19};
    const int64_t channels = kChannels[random() % 7];
    const int64_t height = 1 + random() % 9, width = 1 + random() % (trial % 4 ? 12 : 150);
    const int64_t out_height = 1 + random() % 9, out_width = 1 + random() % (width + 20);
    FencedArray<T> pixels(height * width * channels), fill(channels);
    FencedArray<T> out(out_height * out_width * channels);
    for (T& value : pixels) value = random() % 256;
    std::fill(fill.begin(), fill.end(), kFill);
    std::fill(out.begin(), out.end(), 99);
    const Transform t = RandomTransform(random);
    const SourceBatch batch = {type,
                               pixels.data(),
                               height,
                               width,
                               channels,
                               static_cast<Interpolation>(random() % 2),
                               static_cast<FillMode>(random() % 5),
                               fill.data(),
                               0};
    // The later rows go first, so that writing past a range's end would show.
    Warp warp = {batch, Positions::Projected(t.data(), 0, out_height, out_width), out.data()};
    FencedArray<float> flow(out_height * out_width * 2);
    if (trial % 5 == 0) {
      for (float& offset : flow) offset = random() % 50 ? random() % 64 / 8.0f - 4 : INFINITY;
      warp.flow = flow.data();
    }
    WarpRows(warp, out_height / 2, out_height, set);
    WarpRows(warp, 0, out_height / 2, set);

    for (int64_t i = 0; i < out_height * out_width * channels; ++i) {
      const int64_t point = i / channels;
      const double expected =
          Expected(batch.Image<T>(0), batch.interpolation, t, point % out_width + flow[2 * point],
                   point / out_width + flow[2 * point + 1], i % channels);
      const double truncated = std::is_integral_v<T> ? 1 : 0;
      CHECK(std::isnan(expected) ||
            (out[i] <= expected + 1e-3 && out[i] >= expected - truncated - 1e-3));
    }
  }
}

void MatchesTheDefinition(InstructionSet set) {
  CheckRandomWarps<uint8_t>(ElementType::kUint8, set);
  CheckRandomWarps<int32_t>(ElementType::kInt32, set);
  CheckRandomWarps<float>(ElementType::kFloat32, set);
  CheckRandomWarps<double>(ElementType::kFloat64, set);
}

// <warp(x), y> = <x, gradient(y)>, with fenced arrays, and the same bits however bands are cut.
void GradientsAreAdjointAndStayInBounds(InstructionSet set) {
  std::mt19937 random(2);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (int trial = 0; trial < 3000; ++trial) {
    const int64_t channels = 1 + random() % 5, height = 1 + random() % 9, width = 1 + random() % 20;
    const int64_t rows = 1 + random() % 9, columns = 1 + random() % 70,
                  size = height * width * channels;
    FencedArray<float> pixels(size), whole(size), banded(size), fill(channels);
    FencedArray<float> warped(rows * columns * channels), upstream(rows * columns * channels);
    for (float& value : pixels) value = uniform(random);
    for (float& value : upstream) value = uniform(random);
    const Transform t = RandomTransform(random);
    const SourceBatch batch = {ElementType::kFloat32,
                               pixels.data(),
                               height,
                               width,
                               channels,
                               static_cast<Interpolation>(random() % 3),
                               static_cast<FillMode>(random() % 5),
                               fill.data(),
                               0,
                               false};
    const WarpGradient warp = {batch, Positions::Projected(t.data(), 0, rows, columns),
                               upstream.data()};
    WarpRows({batch, warp.positions, warped.data()}, 0, rows, set);
    ImageGradientRows(warp, 0, 0, height, whole.data(), set);
    ImageGradientRows(warp, 0, height / 2, height, banded.data(), set);
    ImageGradientRows(warp, 0, 0, height / 2, banded.data(), set);
    CHECK(std::equal(whole.begin(), whole.end(), banded.begin()));
    CHECK(std::abs(std::inner_product(warped.begin(), warped.end(), upstream.begin(), 0.0) -
                   std::inner_product(pixels.begin(), pixels.end(), whole.begin(), 0.0)) < 1e-3);
    FencedArray<double> shares(rows * 8);
    TransformGradientRows(warp, 0, rows, shares.data(), set);
    for (int64_t row = 0; row < rows; ++row) CHECK(std::isfinite(shares[row * 8 + 2]));
  }
}

// Long enough for several passes of the interior run, and against the same image as floats.
void WideGrayRowsAreBlendedAsFloatsAre(InstructionSet set) {
  constexpr int64_t kHeight = 40, kWidth = 700, kSize = kHeight * kWidth;
  std::mt19937 random(3);
  FencedArray<uint8_t> bytes(kSize), blended_bytes(kSize);
  FencedArray<float> floats(kSize), blended_floats(kSize);
  for (int64_t i = 0; i < kSize; ++i) floats[i] = bytes[i] = random() % 256;
  const Transform t = {-0.97f, 0.1f, kWidth - 1, 0.02f, 0.99f, -3, 0, 0};
  const float no_fill = 0;
  const auto warp = [&](ElementType type, const void* pixels, void* out) {
    const SourceBatch batch = {
        type,     pixels, kHeight, kWidth, 1, Interpolation::kBilinear, FillMode::kConstant,
        &no_fill, 0,      true};
    WarpRows({batch, Positions::Projected(t.data(), 0, kHeight, kWidth), out}, 0, kHeight, set);
  };
  warp(ElementType::kUint8, bytes.data(), blended_bytes.data());
  warp(ElementType::kFloat32, floats.data(), blended_floats.data());
  for (int64_t i = 0; i < kSize; ++i) CHECK(blended_bytes[i] == int(blended_floats[i] + 0.5f));
}

// A contrast of 0 leaves only the mean, and a third of a turn of the hue moves each channel on.
void ColorsChangeInEveryStripAndStayInBounds(InstructionSet set) {
  std::mt19937 random(4);
  for (const int64_t width : {1, 5, 21, 257, 40001}) {
    constexpr int64_t kHeight = 3;
    const int64_t size = kHeight * width * 3;
    FencedArray<uint8_t> pixels(2 * size), fill(3);
    FencedArray<float> out(2 * size);
    for (uint8_t& value : pixels) value = random() % 256;
    const Transform t = {1, 0, 0, 0, 1, 0, 0, 0};
    const SourceBatch batch = {ElementType::kUint8,      pixels.data(),       kHeight,     width, 3,
                               Interpolation::kBilinear, FillMode::kConstant, fill.data(), 0};
    const Jitter jitter[] = {{1, 0}, {1, 1, 1, 1 / 3.0f}};
    const float factors[] = {1, 2, 3}, offsets[] = {0, -1, 1};
    Augment(
        {2,
         {batch, Positions::Projected(t.data(), 0, kHeight, width), out.data()},
         1,
         4,
         nullptr,
         Recoloring{ElementType::kUint8, ElementType::kFloat32, 3, 0, 255, {factors, offsets, 3}},
         jitter},
        Workers(), set);
    constexpr double kShares[] = {0.299, 0.587, 0.114};
    double mean = 0;
    for (int64_t i = 0; i < size; ++i) mean += kShares[i % 3] * pixels[i] / (size / 3);
    for (int64_t i = 0; i < 2 * size; ++i) {
      const double expected = i < size ? mean : pixels[i - i % 3 + (i + 2) % 3];
      CHECK(std::abs(out[i] - (expected * factors[i % 3] + offsets[i % 3])) < 1e-3);
    }
  }
}

void ReachesPastFourGibibytes(InstructionSet set) {
  constexpr int64_t kSide = 70000;
  FencedArray<uint8_t> pixels(kSide * kSide);
  pixels[kSide * kSide - 2] = 100;
  pixels[kSide * kSide - 1] = 200;
  const uint8_t fill = 0;
  const Transform t = {0.5, 0, kSide - 2, 0, 1, kSide - 1, 0, 0};
  std::array<uint8_t, 4> out;
  const SourceBatch batch = {ElementType::kUint8,      pixels.data(),       kSide, kSide, 1,
                             Interpolation::kBilinear, FillMode::kConstant, &fill, 0};
  WarpRows({batch, Positions::Projected(t.data(), 0, 1, 4), out.data()}, 0, 1, set);
  CHECK((out == std::array<uint8_t, 4>{100, 150, 200, 100}));
}

}  // namespace
}  // namespace tf_plugin

int main() {
  tf_plugin::OnEveryInstructionSet(
      tf_plugin::MatchesTheDefinition, tf_plugin::GradientsAreAdjointAndStayInBounds,
      tf_plugin::WideGrayRowsAreBlendedAsFloatsAre,
      tf_plugin::ColorsChangeInEveryStripAndStayInBounds, tf_plugin::ReachesPastFourGibibytes);
}
