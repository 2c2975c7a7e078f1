// The matrix products of a Tree-LSTM's terms.
#if defined(TF_PLUGIN_CC_CORE_TREES_PRODUCTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_TREES_PRODUCTS_INL_H_
#undef TF_PLUGIN_CC_CORE_TREES_PRODUCTS_INL_H_
#else
#define TF_PLUGIN_CC_CORE_TREES_PRODUCTS_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "cc/core/simd/matmul-inl.h"
#include "cc/core/trees/traversal.h"
#include "cc/core/trees/wiring.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Packs the weights of each term into a matrix. The matrices of terms that are not `wanted` stay
// empty.
template <class T, class Wanted>
std::vector<PackedMatrix<T>> PackTerms(const TreeLstm<T>& lstm, const Wiring<T>& wiring,
                                       bool transposed, const Workers& workers,
                                       const Wanted& wanted) {
  std::vector<PackedMatrix<T>> packed(wiring.terms().size());
  std::vector<std::pair<size_t, int64_t>> panels;
  for (size_t t = 0; t < packed.size(); ++t) {
    const Term& term = wiring.terms()[t];
    if (!wiring.CanUse(term) || !wanted(term)) continue;
    packed[t] = transposed ? PackedMatrix<T>(term.columns, term.rows)
                           : PackedMatrix<T>(term.rows, term.columns);
    for (int64_t panel = 0; panel < packed[t].panels(); ++panel) panels.emplace_back(t, panel);
  }
  workers.for_each(panels.size(), [&](int64_t i) HWY_ATTR {
    const auto [t, panel] = panels[i];
    const Term& term = wiring.terms()[t];
    packed[t].Pack(panel, wiring.Block(term, lstm.kernel, lstm.recurrent_kernel), term.stride,
                   transposed);
  });
  return packed;
}

// Collects rows to multiply by one matrix, and multiplies them a block at a time.
template <class T>
class ProductQueue {
 public:
  ProductQueue(const PackedMatrix<T>& matrix, bool replace) : matrix_(matrix), replace_(replace) {}

  void Add(const T* row, T* out) {
    Prefetch(row, matrix_.depth());
    rows_[size_] = row;
    out_[size_] = out;
    if (++size_ == kBlockNodes) Flush();
  }

  void Flush() {
    matrix_.AddProducts(rows_, out_, size_, replace_);
    size_ = 0;
  }

 private:
  const PackedMatrix<T>& matrix_;
  const bool replace_;
  const T* rows_[kBlockNodes];
  T* out_[kBlockNodes];
  int64_t size_ = 0;
};

// Rounds a number of elements up to whole cache lines.
template <class T>
int64_t InWholeLines(int64_t size) {
  return hwy::RoundUpTo(size, 64 / sizeof(T));
}

template <class T>
void SumRows(const T* matrix, Nodes rows, int64_t width, T* sum) {
  std::fill_n(sum, width, T{0});
  for (const int32_t row : rows) AddTo(sum, matrix + row * width, width);
}

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
