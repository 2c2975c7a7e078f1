// The Tree-LSTMs of Tai, Socher and Manning (2015), forward and backward, for float and double.
// Results do not depend on the number of threads. Working memory may throw std::bad_alloc.
#ifndef TF_PLUGIN_CC_CORE_TREES_LSTM_H_
#define TF_PLUGIN_CC_CORE_TREES_LSTM_H_

#include <cstdint>

#include "cc/core/runtime/workers.h"
#include "cc/core/simd/instruction_set.h"
#include "cc/core/trees/forest.h"

namespace tf_plugin {

enum class Cell { kChildSum, kNary, kTopDown };

// Gates lie in the order input, output, update, forget. All matrices are row-major.
template <class T>
struct TreeLstm {
  const Forest* forest;  // For kNary, no node may have more than `arity` children.
  Cell cell;
  int64_t features, units;
  int64_t arity;  // 1 unless the cell is kNary.
  bool leaf_inputs_only;
  const T* x;                 // [nodes, x_width()]
  const T* kernel;            // [features, 4 units]
  const T* recurrent_kernel;  // [arity units, (3 + arity) units]
  const T* bias;              // [4 units]
  // For kTopDown. Each row of x then ends with an h and a c, which a root gets as from a parent.
  bool with_initial_state = false;

  int64_t x_width() const { return features + (with_initial_state ? 2 * units : 0); }
};

// The results of the forward pass, which are zero for padding. The forget gate of the link between
// a node and its parent is in the node's row.
template <class T>
struct TreeLstmStates {
  T* h;      // [nodes, units]
  T* c;      // [nodes, units]
  T* gates;  // [nodes, 4 units]
};

template <class T>
struct TreeLstmGradients {
  const T* h;  // Given.
  const T* c;  // Given.
  T* x;        // Null if not wanted.
  T* kernel;
  T* recurrent_kernel;
  T* bias;
};

template <class T>
void TreeLstmForward(const TreeLstm<T>& lstm, const TreeLstmStates<T>& states,
                     const Workers& workers, InstructionSet instruction_set);

template <class T>
void TreeLstmBackward(const TreeLstm<T>& lstm, const TreeLstmStates<const T>& states,
                      const TreeLstmGradients<T>& gradients, const Workers& workers,
                      InstructionSet instruction_set);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_TREES_LSTM_H_
