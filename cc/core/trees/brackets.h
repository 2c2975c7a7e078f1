// Reads trees written in brackets, without recursion.
#ifndef TF_PLUGIN_CC_CORE_TREES_BRACKETS_H_
#define TF_PLUGIN_CC_CORE_TREES_BRACKETS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tf_plugin {

enum class Dialect { kPennTreebank, kSExpression, kTreeSitter };

struct Symbol {
  std::string text;
  size_t offset;  // Where the symbol first appears in the text.
};

struct ParsedTrees {
  // For each node, in preorder: its parent within its tree, and indices into `symbols`.
  std::vector<int32_t> parents, labels, tokens;
  std::vector<int64_t> sizes;
  std::vector<Symbol> symbols;  // The first is empty.
  size_t consumed = 0;          // Bytes up to the end of the last whole tree.
  std::string error;            // If set, only `error_offset` is meaningful.
  size_t error_offset = 0;
};

// `text` is UTF-8. Unless it is `final`, it ends with a line and may stop in the middle of a tree.
ParsedTrees ParseBrackets(std::string_view text, Dialect dialect, bool final);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_TREES_BRACKETS_H_
