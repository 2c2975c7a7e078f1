// The distinct strings of a text.
#ifndef TF_PLUGIN_CC_CORE_TREES_SYMBOLS_H_
#define TF_PLUGIN_CC_CORE_TREES_SYMBOLS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tf_plugin {

struct Symbol {
  std::string text;
  size_t offset;  // Where the symbol first appears in the text.
};

// Gives each distinct text one number, by open addressing.
class SymbolTable {
 public:
  explicit SymbolTable(std::vector<Symbol>& symbols) : symbols_(symbols), slots_(256) {
    symbols_.push_back({"", 0});
  }

  int32_t Intern(std::string_view text, size_t offset) {
    if (text.empty()) return 0;
    if (2 * symbols_.size() > slots_.size()) {
      slots_.assign(4 * slots_.size(), 0);
      for (size_t i = 1; i < symbols_.size(); ++i) Find(symbols_[i].text) = i;
    }
    int32_t& slot = Find(text);
    if (slot == 0) {
      slot = symbols_.size();
      symbols_.push_back({std::string(text), offset});
    }
    return slot;
  }

 private:
  int32_t& Find(std::string_view text) {
    for (size_t i = std::hash<std::string_view>()(text);; ++i) {
      int32_t& slot = slots_[i & (slots_.size() - 1)];
      if (slot == 0 || symbols_[slot].text == text) return slot;
    }
  }

  std::vector<Symbol>& symbols_;
  std::vector<int32_t> slots_;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_TREES_SYMBOLS_H_
