// Reads trees written in brackets, without recursion.
#ifndef TF_PLUGIN_CC_CORE_TREES_BRACKETS_H_
#define TF_PLUGIN_CC_CORE_TREES_BRACKETS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cc/core/trees/symbols.h"

namespace tf_plugin {

// kPlainLists has the nodes of kSExpression and the words of kPennTreebank.
enum class Dialect { kPennTreebank, kPlainLists, kSExpression, kTreeSitter };

// From "ptb", "brackets", "sexp" or "tree-sitter".
Dialect DialectNamed(std::string_view format);

struct ParsedTrees {
  // For each node, in preorder: its parent within its tree, and indices into `symbols`.
  std::vector<int32_t> parents, labels, tokens, edges;
  std::vector<int64_t> sizes;
  std::vector<size_t> starts;   // Where each tree begins in the text.
  std::vector<Symbol> symbols;  // The first is empty.
  size_t consumed = 0;          // Bytes that need not be given again.
  std::string error;            // If set, only `error_offset` is meaningful.
  size_t error_offset = 0;
};

// `text` is UTF-8. Unless it is `final`, it ends with a line and may stop in the middle of a tree.
ParsedTrees ParseBrackets(std::string_view text, Dialect dialect, bool final);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_TREES_BRACKETS_H_
