/* ROI align (He et al., "Mask R-CNN", 2017), as a library that knows nothing of tensors.
 *
 * An image is height x width x channels. A box is (top, left, bottom, right), where pixel centres
 * are whole numbers. Each box is cut into rows x columns bins, and each bin gives the mean or the
 * largest of 2 x 2 bilinear samples. Samples outside the image take the nearest edge. */
#include <math.h>
#include <stddef.h>
#include <string.h>

enum { SAMPLES = 4 };

/* Where a sample lies along one axis. */
typedef struct {
  size_t low, high;       /* The offsets of the pixels on either side. */
  float weight;           /* That of the high pixel. */
  float by_start, by_end; /* The slopes of `weight` in the box's two edges. */
} Place;

static Place place(float start, float end, double fraction, int size, size_t stride) {
  const double at = start + fraction * ((double)end - start), inside = fmin(fmax(at, 0), size - 1);
  const int low = (int)inside, high = low + (low < size - 1), moves = at == inside;
  return (Place){low * stride, high * stride, inside - low, moves * (1 - fraction),
                 moves * fraction};
}

static float blend(float low, float high, float weight) { return low + weight * (high - low); }

static float sample(const float* image, Place y, Place x) {
  return blend(blend(image[y.low + x.low], image[y.low + x.high], x.weight),
               blend(image[y.high + x.low], image[y.high + x.high], x.weight), y.weight);
}

static void add_gradients(const float* image, Place y, Place x, float upstream, float* d_image,
                          float* d_box) {
  d_image[y.low + x.low] += upstream * (1 - y.weight) * (1 - x.weight);
  d_image[y.low + x.high] += upstream * (1 - y.weight) * x.weight;
  d_image[y.high + x.low] += upstream * y.weight * (1 - x.weight);
  d_image[y.high + x.high] += upstream * y.weight * x.weight;
  const float a = image[y.low + x.low], b = image[y.low + x.high];
  const float c = image[y.high + x.low], d = image[y.high + x.high];
  const float by_y = upstream * blend(c - a, d - b, x.weight);
  const float by_x = upstream * blend(b - a, d - c, y.weight);
  d_box[0] += by_y * y.by_start;
  d_box[1] += by_x * x.by_start;
  d_box[2] += by_y * y.by_end;
  d_box[3] += by_x * x.by_end;
}

/* Writes `pooled` if there is no `upstream`, and otherwise adds to the two gradients. */
static const char* visit(const float* image, int height, int width, int channels,
                         const float* boxes, int count, int rows, int columns, const char* mode,
                         float* pooled, const float* upstream, float* d_image, float* d_boxes) {
  const int is_max = strcmp(mode, "max") == 0;
  if (!is_max && strcmp(mode, "mean") != 0) return "the mode must be \"mean\" or \"max\"";
  if (height == 0 || width == 0) return "the image is empty";
  size_t at = 0;
  for (const float* box = boxes; box < boxes + 4 * (size_t)count; box += 4) {
    if (!isfinite(box[0] + box[1] + box[2] + box[3])) return "a box is not finite";
    for (size_t bin = 0; bin < (size_t)rows * columns; ++bin) {
      Place y[SAMPLES], x[SAMPLES];
      for (int s = 0; s < SAMPLES; ++s) {
        const double down = bin / columns + 0.25 + 0.5 * (s / 2);
        const double across = bin % columns + 0.25 + 0.5 * (s % 2);
        y[s] = place(box[0], box[2], down / rows, height, (size_t)width * channels);
        x[s] = place(box[1], box[3], across / columns, width, channels);
      }
      for (int c = 0; c < channels; ++c, ++at) {
        float values[SAMPLES], sum = 0;
        int best = 0;
        for (int s = 0; s < SAMPLES; ++s) {
          sum += values[s] = sample(image + c, y[s], x[s]);
          if (values[s] > values[best]) best = s;
        }
        if (!upstream) pooled[at] = is_max ? values[best] : sum / SAMPLES;
        for (int s = 0; upstream && s < SAMPLES; ++s) {
          const float share = is_max ? s == best : 1.0f / SAMPLES;
          add_gradients(image + c, y[s], x[s], share * upstream[at], d_image + c,
                        d_boxes + (box - boxes));
        }
      }
    }
  }
  return NULL;
}

const char* roi_align(const float* image, int height, int width, int channels, const float* boxes,
                      int count, int rows, int columns, const char* mode, float* pooled) {
  return visit(image, height, width, channels, boxes, count, rows, columns, mode, pooled, NULL,
               NULL, NULL);
}

/* Adds to the gradients, so they must start as zeros. */
const char* roi_align_backward(const float* image, int height, int width, int channels,
                               const float* boxes, int count, int rows, int columns,
                               const char* mode, const float* upstream, float* d_image,
                               float* d_boxes) {
  return visit(image, height, width, channels, boxes, count, rows, columns, mode, NULL, upstream,
               d_image, d_boxes);
}
