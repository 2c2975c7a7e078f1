// Winograd's method for 3x3 filters, as in Lavin and Gray (2016). A 2x2 tile of outputs takes 16
// multiplications, not 36. With tiles this small, each output still depends on its own window
// alone, so zeros stay exact, and it rounds about as a plain sum does.
#ifndef TF_PLUGIN_CC_CORE_NN_WINOGRAD_H_
#define TF_PLUGIN_CC_CORE_NN_WINOGRAD_H_

#include "cc/core/nn/convolution.h"

namespace tf_plugin::nn {

// Whether the method applies, and is the faster one. It goes by the shape alone.
bool SuitsWinograd(const Convolution& convolution);

// With `transposed`, it goes from the convolution's output to its input.
void WinogradConvolve(const Convolution& convolution, const float* source, const float* filter,
                      bool transposed, const Finish& finish, float* result, const Machine& machine);

void WinogradFilterGradient(const Convolution& convolution, const float* x, const float* upstream,
                            float* gradient, const Machine& machine);

}  // namespace tf_plugin::nn

#endif  // TF_PLUGIN_CC_CORE_NN_WINOGRAD_H_
