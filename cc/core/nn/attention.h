// Attention in blocks, which never holds more than a few rows of the scores (Rabe and Staats 2021,
// Dao et al. 2022).
#ifndef TF_PLUGIN_CC_CORE_NN_ATTENTION_H_
#define TF_PLUGIN_CC_CORE_NN_ATTENTION_H_

#include <cstdint>
#include <optional>

#include "cc/core/nn/common.h"
#include "cc/core/nn/dropout.h"

namespace tf_plugin::nn {

// An array that is broadcast to the scores' shape, [batch, heads, queries, keys]. A stride is zero
// along an axis that it lacks. Its data is null if there is none.
template <class T>
struct OverScores {
  const T* Row(int64_t example, int64_t head, int64_t query) const {
    return data + example * strides[0] + head * strides[1] + query * strides[2];
  }

  const T* data;
  int64_t strides[4];
};

// The arrays have shape [batch, queries or keys, heads, size].
struct Attention {
  const float *query, *key, *value;
  int64_t batch, queries, keys, heads, key_size, value_size;
  float scale;
  OverScores<float> bias;
  OverScores<bool> mask;
  bool is_causal;
  // Whether a query that may see no key gets the mean of all values. If not, it gets zeros.
  bool blind_queries_average;
  std::optional<Dropout> dropout;
};

// `statistics` gets two numbers for each example, head and query.
void Attend(const Attention& attention, float* output, float* statistics, const Machine& machine);

struct AttentionGradients {
  const float* of_output;
  float *of_query, *of_key, *of_value;
  float* of_scores;  // For the bias. It may be null.
};

void AttendBackward(const Attention& attention, const float* output, const float* statistics,
                    const AttentionGradients& gradients, const Machine& machine);

}  // namespace tf_plugin::nn

#endif  // TF_PLUGIN_CC_CORE_NN_ATTENTION_H_
