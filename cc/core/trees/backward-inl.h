// The backward pass of a Tree-LSTM. The walk keeps the gradient of every gate, so that the gradient
// of each block of weights is then one large product.
#if defined(TF_PLUGIN_CC_CORE_TREES_BACKWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_PLUGIN_CC_CORE_TREES_BACKWARD_INL_H_
#undef TF_PLUGIN_CC_CORE_TREES_BACKWARD_INL_H_
#else
#define TF_PLUGIN_CC_CORE_TREES_BACKWARD_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "cc/core/simd/exponential-inl.h"
#include "cc/core/trees/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf_plugin::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class T>
class BackwardPass {
 public:
  BackwardPass(const TreeLstm<T>& lstm, const TreeLstmStates<const T>& states,
               const TreeLstmGradients<T>& gradients, const Workers& workers)
      : lstm_(lstm),
        states_(states),
        gradients_(gradients),
        n_(lstm.units),
        wiring_(lstm),
        transposed_(PackTerms(lstm, wiring_, true, workers,
                              [this](const Term& term) { return PassesBack(term); })),
        offsets_(lstm.forest->size()) {
    int64_t size = 0;
    for (int32_t node = 0; node < lstm.forest->size(); ++node) {
      offsets_[node] = size = InWholeLines<T>(size);
      if (lstm.forest->parent(node) != kPadding) size += kept_per_link() + wiring_.RowSize(node);
      if (!wiring_.has_slots() && lstm.forest->children(node).size > 0) size += n_;
    }
    kept_ = Buffer<T>(size);
  }

  void Run(const Workers& workers) const {
    for (int32_t node = 0; node < lstm_.forest->size(); ++node) {
      if (lstm_.forest->parent(node) == kPadding) ClearInput(node);
    }
    Traverse(*lstm_.forest, wiring_.direction(), true, workers, [&]() -> BlockVisitor {
      const auto scratch = std::make_shared<Buffer<T>>(2 * n_);
      return [this, scratch](Nodes block) { Visit(block, scratch->data()); };
    });
    if (lstm_.with_initial_state && gradients_.x) FindInitialStateGradients();
    FindWeightGradients(workers);
  }

 private:
  // Each node keeps the gradients of the h and c that cross its link, and of its own gates. A
  // child-sum node also keeps the gradient of that link's forget gate, after h and c, and last the
  // gradient of the sum of its children.
  int64_t kept_per_link() const { return InWholeLines<T>((wiring_.has_slots() ? 2 : 3) * n_); }
  T* LinkH(int32_t link) const { return kept_.data() + offsets_[link]; }
  T* LinkC(int32_t link) const { return LinkH(link) + n_; }
  T* LinkForget(int32_t link) const { return LinkH(link) + 2 * n_; }
  T* Row(int32_t node) const { return LinkH(node) + kept_per_link(); }
  T* Input(int32_t node) const { return gradients_.x + node * lstm_.x_width(); }
  T* Sum(int32_t node) const { return Row(node) + wiring_.RowSize(node); }

  bool PassesBack(const Term& term) const {
    return term.source != Term::kInput || gradients_.x != nullptr;
  }

  void ClearInput(int32_t node) const {
    if (gradients_.x) std::fill_n(Input(node), lstm_.features, T{0});
  }

  template <class Use>
  void ForEachUse(const Term& term, int32_t node, const Use& use) const {
    wiring_.ForEachUse(
        term, node, states_.h, Row(node), Sum(node),
        [this](int32_t link) { return LinkForget(link); }, use);
  }

  HWY_INLINE void PrefetchNode(const int32_t node) const {
    Prefetch(states_.gates + node * 4 * n_, 3 * n_);
    for (const T* per_node : {states_.c, gradients_.h, gradients_.c}) {
      Prefetch(per_node + node * n_, n_);
    }
    Prefetch(LinkH(node), kept_per_link() + wiring_.RowSize(node));
    if (!wiring_.has_slots()) return;
    for (const int32_t link : wiring_.Incoming(node)) {
      Prefetch(states_.gates + (link * int64_t{4} + 3) * n_, n_);
      Prefetch(wiring_.SentC(link, states_.c), n_);
      Prefetch(LinkC(link), n_);
    }
  }

  void Visit(Nodes block, T* scratch) const {
    for (int64_t i = 0; i < block.size; ++i) {
      if (i + 1 < block.size) PrefetchNode(block[i + 1]);
      FindGateGradients(block[i], scratch, scratch + n_);
      if (!wiring_.TakesInput(block[i])) ClearInput(block[i]);
    }
    for (size_t t = 0; t < transposed_.size(); ++t) {
      const Term& term = wiring_.terms()[t];
      if (!PassesBack(term)) continue;
      // The terms of the forget gates alone come after another that has the same destination.
      ProductQueue<T> queue(transposed_[t], !term.forget_only);
      for (const int32_t node : block) {
        ForEachUse(term, node, [&](const T*, int32_t link, T* gates) {
          const bool input = term.source == Term::kInput;
          queue.Add(gates, input ? Input(node) : LinkH(link));
        });
      }
      queue.Flush();
      if (term.source == Term::kSum) ShareAmongChildren(block);
    }
  }

  // Copies the gradient of a sum from the first child, which alone received it, to its siblings.
  void ShareAmongChildren(Nodes block) const {
    for (const int32_t node : block) {
      const Nodes children = lstm_.forest->children(node);
      if (children.size > 0) SumRows(states_.h, children, n_, Sum(node));
      for (int64_t i = 1; i < children.size; ++i) {
        std::copy_n(LinkH(children[0]), n_, LinkH(children[i]));
      }
    }
  }

  void FindGateGradients(const int32_t node, T* dh, T* dc) const {
    const hn::ScalableTag<T> d;
    const int64_t n = n_;
    const T *h_so_far = gradients_.h + node * n, *c_so_far = gradients_.c + node * n;
    for (const int32_t link : wiring_.Outgoing(node)) {
      const T *const link_h = LinkH(link), *const link_c = LinkC(link);
      ForEachVector<T>(n, [&](auto v) HWY_ATTR {
        v.Store(hn::Add(v.Load(h_so_far), v.Load(link_h)), dh);
        v.Store(hn::Add(v.Load(c_so_far), v.Load(link_c)), dc);
      });
      h_so_far = dh;
      c_so_far = dc;
    }

    const auto one = hn::Set(d, 1);
    const auto through_sigmoid = [](auto gradient, auto gate) HWY_ATTR {
      return hn::Mul(gradient, hn::NegMulAdd(gate, gate, gate));
    };
    const T *const gates = states_.gates + node * 4 * n, *const c = states_.c + node * n;
    T* const row = Row(node);
    ForEachVector<T>(n, [&](auto v) HWY_ATTR {
      const auto input = v.Load(gates), output = v.Load(gates + n), update = v.Load(gates + 2 * n);
      const auto squashed = Tanh(d, v.Load(c)), of_h = v.Load(h_so_far);
      const auto of_c = hn::MulAdd(hn::Mul(of_h, output), hn::NegMulAdd(squashed, squashed, one),
                                   v.Load(c_so_far));
      v.Store(of_c, dc);
      v.Store(through_sigmoid(hn::Mul(of_c, update), input), row);
      v.Store(through_sigmoid(hn::Mul(of_h, squashed), output), row + n);
      v.Store(hn::Mul(hn::Mul(of_c, input), hn::NegMulAdd(update, update, one)), row + 2 * n);
    });

    const Nodes links = wiring_.Incoming(node);
    if (wiring_.has_slots() && links.size > 0) {
      std::fill(row + wiring_.SlotOffset(links.size), row + wiring_.shared_forget_offset(), T{0});
    }
    for (int64_t slot = 0; slot < links.size; ++slot) {
      const int32_t link = links[slot];
      const T* const forget = states_.gates + (link * int64_t{4} + 3) * n;
      const T* const sent = wiring_.SentC(link, states_.c);
      T* const own = wiring_.has_slots() ? row + wiring_.SlotOffset(slot) : LinkForget(link);
      T *const shared = row + wiring_.shared_forget_offset(), *const link_c = LinkC(link);
      ForEachVector<T>(n, [&](auto v) HWY_ATTR {
        const auto gate = v.Load(forget), of_c = v.Load(dc);
        const auto of_gate = through_sigmoid(hn::Mul(of_c, v.Load(sent)), gate);
        v.Store(of_gate, own);
        v.Store(slot == 0 ? of_gate : hn::Add(v.Load(shared), of_gate), shared);
        v.Store(hn::Mul(of_c, gate), link_c);
      });
    }
  }

  void FindInitialStateGradients() const {
    for (int32_t node = 0; node < lstm_.forest->size(); ++node) {
      T* const of_state = Input(node) + lstm_.features;
      if (lstm_.forest->parent(node) == kNoParent) {
        std::copy_n(LinkH(node), 2 * n_, of_state);
      } else {
        std::fill_n(of_state, 2 * n_, T{0});
      }
    }
  }

  void FindBiasGradient() const {
    std::fill_n(gradients_.bias, 4 * n_, T{0});
    for (int32_t node = 0; node < lstm_.forest->size(); ++node) {
      if (lstm_.forest->parent(node) == kPadding) continue;
      AddTo(gradients_.bias, Row(node), 3 * n_);
      if (wiring_.Incoming(node).size == 0) continue;
      AddTo(gradients_.bias + 3 * n_, Row(node) + wiring_.shared_forget_offset(), n_);
    }
  }

  void FindWeightGradients(const Workers& workers) const {
    struct Product {
      std::vector<const T*> sources, gates;
      std::vector<T*> out;
    };
    struct Strip {
      const Product* product;
      int64_t begin, end;
      int64_t cost() const { return product->sources.size() * product->out.size() * (end - begin); }
    };
    constexpr int64_t kStripWidth = hwy::DivCeil(230, kPanelWidth<T>) * kPanelWidth<T>;
    std::vector<Product> products(wiring_.terms().size());
    std::vector<Strip> strips;
    for (size_t t = 0; t < products.size(); ++t) {
      const Term& term = wiring_.terms()[t];
      Product& product = products[t];
      for (int32_t node = 0; node < lstm_.forest->size(); ++node) {
        if (lstm_.forest->parent(node) == kPadding) continue;
        ForEachUse(term, node, [&](const T* source, int32_t, T* gates) {
          product.sources.push_back(source);
          product.gates.push_back(gates);
        });
      }
      for (int64_t row = 0; row < term.rows; ++row) {
        product.out.push_back(wiring_.Block(term, gradients_.kernel, gradients_.recurrent_kernel) +
                              row * term.stride);
      }
      for (int64_t begin = 0; begin < term.columns; begin += kStripWidth) {
        strips.push_back({&product, begin, std::min(begin + kStripWidth, term.columns)});
      }
    }
    // The largest strips go first, so that the threads finish together.
    std::sort(strips.begin(), strips.end(),
              [](const Strip& a, const Strip& b) { return a.cost() > b.cost(); });
    const int64_t count = strips.size();
    workers.for_each(count + 1, [&](int64_t i) HWY_ATTR {
      if (i == count) return FindBiasGradient();
      const auto& [product, begin, end] = strips[i];
      SumOuterProducts(product->sources.data(), product->gates.data(), product->sources.size(),
                       product->out.data(), product->out.size(), begin, end);
    });
  }

  const TreeLstm<T>& lstm_;
  const TreeLstmStates<const T>& states_;
  const TreeLstmGradients<T>& gradients_;
  const int64_t n_;
  const Wiring<T> wiring_;
  const std::vector<PackedMatrix<T>> transposed_;
  std::vector<int64_t> offsets_;
  Buffer<T> kept_;
};

}  // namespace tf_plugin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
