// Writes the body of one function in LLVM's textual language.
#ifndef TF_PLUGIN_CC_CORE_ELEMENTWISE_IR_BUILDER_H_
#define TF_PLUGIN_CC_CORE_ELEMENTWISE_IR_BUILDER_H_

#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>

#include "cc/core/simd/instruction_set.h"

namespace tf_plugin {

template <class... Pieces>
std::string Join(const Pieces&... pieces) {
  std::string text;
  const auto add = [&](const auto& piece) {
    if constexpr (std::is_integral_v<std::decay_t<decltype(piece)>>) {
      text += std::to_string(piece);
    } else {
      text += piece;
    }
  };
  (add(pieces), ...);
  return text;
}

class IrBuilder {
 public:
  // Until it is destroyed, the new builder is this thread's Current one.
  IrBuilder(InstructionSet instruction_set, int lanes)
      : instruction_set(instruction_set), lanes(lanes) {
    current_ = this;
  }
  ~IrBuilder() { current_ = nullptr; }
  static IrBuilder& Current() { return *current_; }

  std::string NewName() { return Join("%v", names_++); }

  template <class... Pieces>
  void Line(const Pieces&... pieces) {
    text_ += Join(pieces..., "\n");
  }

  // Writes an instruction that has a result, and returns the result's name.
  template <class... Pieces>
  std::string Do(const Pieces&... pieces) {
    const std::string name = NewName();
    Line(name, " = ", pieces...);
    return name;
  }

  // As Do, for an instruction that depends only on its operands. It is written only once.
  template <class... Pieces>
  std::string Compute(const Pieces&... pieces) {
    const auto [known, is_new] = known_.try_emplace(Join(pieces...));
    if (is_new) known->second = Do(known->first);
    return known->second;
  }

  void StartBlock(const std::string& name) { Line((block_ = name).substr(1), ":"); }

  // Writes a block that may be skipped and then goes to `next`. Returns the block that it ends in.
  template <class Body>
  std::string Branch(const std::string& name, const std::string& next, const Body& body) {
    auto known = known_;
    StartBlock(name);
    body();
    Line("br label ", next);
    known_ = std::move(known);
    return block_;
  }

  const std::string& block() const { return block_; }
  const std::string& text() const { return text_; }

  const InstructionSet instruction_set;
  const int lanes;

 private:
  static inline thread_local IrBuilder* current_ = nullptr;
  std::string text_, block_;
  std::unordered_map<std::string, std::string> known_;
  int names_ = 0;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_ELEMENTWISE_IR_BUILDER_H_
