// The forward pass of a Tree-LSTM.
#if defined(TF_PLUGIN_CC_CORE_TREES_FORWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_TREES_FORWARD_INL_H_
#undef TF_PLUGIN_CC_CORE_TREES_FORWARD_INL_H_
#else
#define TF_PLUGIN_CC_CORE_TREES_FORWARD_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <memory>

#include "cc/core/simd/exponential-inl.h"
#include "cc/core/trees/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class T>
class ForwardPass {
 public:
  ForwardPass(const TreeLstm<T>& lstm, const TreeLstmStates<T>& states, const Workers& workers)
      : lstm_(lstm),
        states_(states),
        n_(lstm.units),
        wiring_(lstm),
        weights_(PackTerms(lstm, wiring_, false, workers, [](const Term&) { return true; })) {}

  void Run(const Workers& workers) const {
    for (int32_t node = 0; node < lstm_.forest->size(); ++node) {
      if (lstm_.forest->parent(node) == kNoParent) std::fill_n(Forget(node), n_, T{0});
      if (lstm_.forest->parent(node) != kPadding) continue;
      std::fill_n(states_.h + node * n_, n_, T{0});
      std::fill_n(states_.c + node * n_, n_, T{0});
      std::fill_n(states_.gates + node * 4 * n_, 4 * n_, T{0});
    }
    Traverse(*lstm_.forest, wiring_.direction(), false, workers, [&]() -> BlockVisitor {
      const auto scratch = std::make_shared<Buffer<T>>(kBlockNodes * stride());
      return [this, scratch](Nodes block) { Visit(block, scratch->data()); };
    });
  }

 private:
  // The scratch of one node: its gates, then the sum of its children.
  int64_t stride() const { return InWholeLines<T>(wiring_.full_row() + n_); }
  T* Forget(int32_t link) const { return states_.gates + (link * int64_t{4} + 3) * n_; }

  void Visit(Nodes block, T* scratch) const {
    for (int64_t i = 0; i < block.size; ++i) {
      T* const row = scratch + i * stride();
      std::copy_n(lstm_.bias, 3 * n_, row);
      if (wiring_.Incoming(block[i]).size == 0) continue;
      std::fill(row + 3 * n_, row + wiring_.shared_forget_offset(), T{0});
      std::copy_n(lstm_.bias + 3 * n_, n_, row + wiring_.shared_forget_offset());
      if (wiring_.has_slots()) continue;
      const Nodes children = lstm_.forest->children(block[i]);
      SumRows(states_.h, children, n_, row + wiring_.full_row());
      for (const int32_t child : children) std::fill_n(Forget(child), n_, T{0});
    }
    for (size_t t = 0; t < weights_.size(); ++t) {
      ProductQueue<T> queue(weights_[t], false);
      for (int64_t i = 0; i < block.size; ++i) {
        T* const row = scratch + i * stride();
        wiring_.ForEachUse(
            wiring_.terms()[t], block[i], states_.h, row, row + wiring_.full_row(),
            [&](int32_t link) { return Forget(link); },
            [&](const T* source, int32_t, T* gates) { queue.Add(source, gates); });
      }
      queue.Flush();
    }
    for (int64_t i = 0; i < block.size; ++i) {
      if (i + 1 < block.size) {
        Prefetch(states_.gates + block[i + 1] * 4 * n_, 4 * n_);
        for (const T* per_node : {states_.h, states_.c}) Prefetch(per_node + block[i + 1] * n_, n_);
      }
      Activate(block[i], scratch + i * stride());
    }
  }

  // The loops are kept short, so that the processor can overlap their long chains of dependent
  // operations.
  void Activate(const int32_t node, const T* row) const {
    const hn::ScalableTag<T> d;
    const int64_t n = n_;
    T *const gates = states_.gates + node * 4 * n, *const c = states_.c + node * n;
    ForEachVector<T>(2 * n, [&](auto v) HWY_ATTR { v.Store(Sigmoid(d, v.Load(row)), gates); });
    ForEachVector<T>(n, [&](auto v) HWY_ATTR {
      const auto update = Tanh(d, v.Load(row + 2 * n));
      v.Store(update, gates + 2 * n);
      v.Store(hn::Mul(v.Load(gates), update), c);
    });
    const Nodes links = wiring_.Incoming(node);
    for (int64_t slot = 0; slot < links.size; ++slot) {
      T* const forget = Forget(links[slot]);
      const T* const own = wiring_.has_slots() ? row + wiring_.SlotOffset(slot) : forget;
      const T* const shared = row + wiring_.shared_forget_offset();
      const T* const sent = wiring_.SentC(links[slot], states_.c);
      ForEachVector<T>(n, [&](auto v) HWY_ATTR {
        const auto gate = Sigmoid(d, hn::Add(v.Load(own), v.Load(shared)));
        v.Store(gate, forget);
        v.Store(hn::MulAdd(gate, v.Load(sent), v.Load(c)), c);
      });
    }
    T* const h = states_.h + node * n;
    ForEachVector<T>(
        n, [&](auto v) HWY_ATTR { v.Store(hn::Mul(v.Load(gates + n), Tanh(d, v.Load(c))), h); });
  }

  const TreeLstm<T>& lstm_;
  const TreeLstmStates<T>& states_;
  const int64_t n_;
  const Wiring<T> wiring_;
  const std::vector<PackedMatrix<T>> weights_;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
