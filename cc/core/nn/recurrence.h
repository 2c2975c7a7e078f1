// The loop of an LSTM or a GRU, with Keras's order of gates. The products with the inputs need no
// loop, so the caller has taken them.
#ifndef TF_PLUGIN_CC_CORE_NN_RECURRENCE_H_
#define TF_PLUGIN_CC_CORE_NN_RECURRENCE_H_

#include <cstdint>

#include "cc/core/nn/common.h"

namespace tf_plugin::nn {

// A GRU's reset gate acts after the recurrent product, or before it.
enum class Cell { kLstm, kGruResetAfter, kGruResetBefore };

struct Recurrence {
  int64_t gates() const { return cell == Cell::kLstm ? 4 : 3; }
  // What a step keeps for the backward pass, in multiples of `units`: the gates, and then the
  // LSTM's cell state, or what the GRU's reset gate multiplies or gives.
  int64_t kept() const { return gates() + 1; }

  Cell cell;
  int64_t batch, steps, units;
  bool backwards;       // Whether to read the inputs and the mask from their end.
  const float* kernel;  // [units, gates * units]
  const bool* mask;  // [batch, steps], or null. The state passes unchanged through a masked step.
  const float *first_h, *first_c;  // A GRU has no c.
};

// `inputs` has shape [batch, steps, gates * units]. `bias` is added to the recurrent product of a
// kGruResetAfter, and may be null. `sequence` and `kept` are in the order of the steps.
void Recur(const Recurrence& recurrence, const float* inputs, const float* bias, float* sequence,
           float* last_h, float* last_c, float* kept, const Machine& machine);

struct RecurrenceGradients {
  const float *of_sequence, *of_last_h, *of_last_c;
  float *of_inputs, *of_kernel, *of_bias, *of_first_h, *of_first_c;  // The bias's may be null.
};

void RecurBackward(const Recurrence& recurrence, const float* sequence, const float* kept,
                   const RecurrenceGradients& gradients, const Machine& machine);

}  // namespace tf_plugin::nn

#endif  // TF_PLUGIN_CC_CORE_NN_RECURRENCE_H_
