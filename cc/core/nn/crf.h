// The normaliser of a linear-chain conditional random field, its gradient, and the best path.
#ifndef TF_PLUGIN_CC_CORE_NN_CRF_H_
#define TF_PLUGIN_CC_CORE_NN_CRF_H_

#include <algorithm>
#include <cstdint>

#include "cc/core/nn/common.h"

namespace tf_plugin::nn {

// A path's score is the sum of its potentials and transitions. A score of -inf forbids a tag or a
// move. One of +inf or NaN makes the results of its sequence NaN. Padding is never read.
struct Crf {
  int64_t Length(int64_t sequence) const {
    return std::clamp<int64_t>(lengths[sequence], 0, steps);
  }

  const void* potentials;   // [batch, steps, classes]
  const void* transitions;  // [from, to]
  const int64_t* lengths;
  // [batch, steps], each below `classes`, or null. The score of this path is subtracted from the
  // normaliser before that is rounded, which gives the negative log likelihood.
  const int64_t* tags;
  int64_t batch, steps, classes;  // There is at least one class.
  bool is_double;                 // Otherwise the arrays of no type hold floats.
};

void CrfLogNorm(const Crf& crf, void* log_norms, const Machine& machine);

void CrfLogNormBackward(const Crf& crf, const void* upstream, void* potentials_gradient,
                        void* transitions_gradient, const Machine& machine);

// Ties go to the lowest tag, from the last step back. Padding gets tag 0, and so does a whole
// sequence whose best score is not finite.
void CrfDecode(const Crf& crf, int32_t* tags, void* scores, const Machine& machine);

}  // namespace tf_plugin::nn

#endif  // TF_PLUGIN_CC_CORE_NN_CRF_H_
