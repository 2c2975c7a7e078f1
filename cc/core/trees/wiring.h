// Which vectors a Tree-LSTM multiplies by which weights. The forward pass, the backward pass and
// the weights' gradients all follow this one description.
#ifndef TF_PLUGIN_CC_CORE_TREES_WIRING_H_
#define TF_PLUGIN_CC_CORE_TREES_WIRING_H_

#include <cstdint>
#include <vector>

#include "cc/core/trees/lstm.h"

namespace tf_plugin {

// A block of weights, and what it multiplies.
struct Term {
  enum Source {
    kInput,     // The node's row of x.
    kSlot,      // The state that arrives over the node's link number `slot`.
    kSum,       // The sum of the states that arrive.
    kEachLink,  // Each state that arrives, for that link's forget gate.
  };
  Source source;
  bool forget_only;
  int64_t slot;
  int64_t first, rows, columns, stride;  // Its place in the kernel that holds it.
};

// A link is named after its lower node. Before activation, a node's gates are a row of
// [input, output, update | one forget part for each slot | the forget part that its links share];
// without links it ends after the first three. Child-sum has no slots: each link has its own row.
template <class T>
class Wiring {
 public:
  explicit Wiring(const TreeLstm<T>& lstm)
      : lstm_(lstm), slots_(lstm.cell == Cell::kChildSum ? 0 : lstm.arity) {
    const int64_t n = lstm.units, width = (3 + lstm.arity) * n;
    const auto add_in_two = [&](Term::Source gates, Term::Source forget, int64_t rows) {
      terms_.push_back({gates, false, 0, 0, rows, 3 * n, 4 * n});
      terms_.push_back({forget, true, 0, 3 * n, rows, n, 4 * n});
    };
    add_in_two(Term::kInput, Term::kInput, lstm.features);
    if (slots_ == 0) add_in_two(Term::kSum, Term::kEachLink, n);
    for (int64_t slot = 0; slot < slots_; ++slot) {
      terms_.push_back({Term::kSlot, false, slot, slot * n * width, n, width, width});
    }
  }

  const std::vector<Term>& terms() const { return terms_; }
  bool has_slots() const { return slots_ > 0; }
  bool up() const { return lstm_.cell != Cell::kTopDown; }
  Direction direction() const { return up() ? Direction::kUp : Direction::kDown; }

  // Going up, a leaf has no forget gate.
  bool CanUse(const Term& term) const {
    return !(term.source == Term::kInput && term.forget_only && lstm_.leaf_inputs_only && up());
  }
  bool TakesInput(int32_t node) const {
    return !lstm_.leaf_inputs_only || lstm_.forest->children(node).size == 0;
  }

  // The result may point to `node`, so `node` must outlive it.
  Nodes Incoming(const int32_t& node) const { return Links(node, up()); }
  Nodes Outgoing(const int32_t& node) const { return Links(node, !up()); }

  // The states that arrive over a link, given those of all nodes.
  const T* SentH(int32_t link, const T* h) const { return Sent(link, h, 0); }
  const T* SentC(int32_t link, const T* c) const { return Sent(link, c, lstm_.units); }

  int64_t full_row() const { return (4 + slots_) * lstm_.units; }
  int64_t RowSize(int32_t node) const { return Incoming(node).size ? full_row() : 3 * lstm_.units; }
  int64_t SlotOffset(int64_t slot) const { return (3 + slot) * lstm_.units; }
  int64_t shared_forget_offset() const { return SlotOffset(slots_); }

  template <class U>
  static U* Block(const Term& term, U* kernel, U* recurrent_kernel) {
    return term.first + (term.source == Term::kInput ? kernel : recurrent_kernel);
  }

  // Calls `use(source, link, gates)` each time that `node` uses `term`: the term's weights times
  // `source` are added to `gates`. `row` is the node's gates, `sum` the sum of what arrives, and
  // `link_row(link)` a child-sum link's own row.
  template <class LinkRow, class Use>
  void ForEachUse(const Term& term, const int32_t& node, const T* h, T* row, const T* sum,
                  const LinkRow& link_row, const Use& use) const {
    const Nodes links = Incoming(node);
    if (term.forget_only && links.size == 0) return;
    const int64_t offset = term.forget_only ? shared_forget_offset() : 0;
    switch (term.source) {
      case Term::kInput:
        if (!TakesInput(node)) return;
        return use(lstm_.x + node * lstm_.x_width(), node, row + offset);
      case Term::kSlot:
        if (term.slot >= links.size) return;
        return use(SentH(links[term.slot], h), links[term.slot], row);
      case Term::kSum:
        if (links.size == 0) return;
        return use(sum, links[0], row);
      case Term::kEachLink:
        for (const int32_t link : links) use(h + link * lstm_.units, link, link_row(link));
    }
  }

 private:
  Nodes Links(const int32_t& node, bool below) const {
    if (below) return lstm_.forest->children(node);
    return {&node, lstm_.forest->parent(node) >= 0 || lstm_.with_initial_state};
  }

  const T* Sent(int32_t link, const T* states, int64_t offset_in_initial_state) const {
    const int32_t sender = up() ? link : lstm_.forest->parent(link);
    if (sender >= 0) return states + sender * lstm_.units;
    return lstm_.x + link * lstm_.x_width() + lstm_.features + offset_in_initial_state;
  }

  const TreeLstm<T>& lstm_;
  int64_t slots_;
  std::vector<Term> terms_;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_TREES_WIRING_H_
