#include "cc/core/trees/lstm.h"

#include "cc/core/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/core/trees/lstm.cc"
#include "hwy/foreach_target.h"

#include "cc/core/trees/backward-inl.h"
#include "cc/core/trees/forward-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {

template <class T>
void Forward(const TreeLstm<T>& lstm, const TreeLstmStates<T>& states, const Workers& workers) {
  ForwardPass<T>(lstm, states, workers).Run(workers);
}

template <class T>
void Backward(const TreeLstm<T>& lstm, const TreeLstmStates<const T>& states,
              const TreeLstmGradients<T>& gradients, const Workers& workers) {
  BackwardPass<T>(lstm, states, gradients, workers).Run(workers);
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf_plugin {

template <class T>
void TreeLstmForward(const TreeLstm<T>& lstm, const TreeLstmStates<T>& states,
                     const Workers& workers, InstructionSet instruction_set) {
  TF_PLUGIN_DISPATCH(instruction_set, Forward<T>)(lstm, states, workers);
}

template <class T>
void TreeLstmBackward(const TreeLstm<T>& lstm, const TreeLstmStates<const T>& states,
                      const TreeLstmGradients<T>& gradients, const Workers& workers,
                      InstructionSet instruction_set) {
  TF_PLUGIN_DISPATCH(instruction_set, Backward<T>)(lstm, states, gradients, workers);
}

#define TF_PLUGIN_INSTANTIATE(T)                                                              \
  template void TreeLstmForward(const TreeLstm<T>&, const TreeLstmStates<T>&, const Workers&, \
                                InstructionSet);                                              \
  template void TreeLstmBackward(const TreeLstm<T>&, const TreeLstmStates<const T>&,          \
                                 const TreeLstmGradients<T>&, const Workers&, InstructionSet);
TF_PLUGIN_INSTANTIATE(float)
TF_PLUGIN_INSTANTIATE(double)

}  // namespace tf_plugin
#endif
