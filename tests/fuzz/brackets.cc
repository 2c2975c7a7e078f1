// Any text gives an error within it, or valid trees; and its first lines give the first trees.
#include "cc/core/trees/brackets.h"

#include <algorithm>

#include "cc/core/trees/forest.h"
#include "cc/core/trees/one_tree.h"
#include "tests/cc/check.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace tf_plugin;
  const std::string_view text(data, size);
  for (const Dialect dialect : {Dialect::kPennTreebank, Dialect::kPlainLists, Dialect::kSExpression,
                                Dialect::kTreeSitter}) {
    const ParsedTrees parsed = ParseBrackets(text, dialect, true);
    const ParsedTrees one = ParseOneTree(text, dialect);
    CHECK(!one.error.empty() || one.sizes.size() == 1);
    if (!parsed.error.empty()) {
      CHECK(parsed.error_offset < size);
      continue;
    }
    CHECK(parsed.consumed == size);
    const int32_t* parents = parsed.parents.data();
    for (const int64_t nodes : parsed.sizes) {
      CHECK(Forest().Build(parents, 1, nodes, false, 0).empty());
      CHECK(std::count(parents, parents + nodes, kNoParent) == 1);
      parents += nodes;
    }
    CHECK(parents == parsed.parents.data() + parsed.parents.size());
    for (const auto* column : {&parsed.labels, &parsed.tokens, &parsed.edges}) {
      CHECK(column->size() == parsed.parents.size());
      for (const size_t symbol : *column) CHECK(symbol < parsed.symbols.size());
    }
    // Bare atoms on one line are a title, unless the text is known to have no lists.
    if (text.find('(') == text.npos) continue;
    const ParsedTrees start = ParseBrackets(text.substr(0, text.rfind('\n') + 1), dialect, false);
    CHECK(start.error.empty() && start.parents.size() <= parsed.parents.size());
    CHECK(std::equal(start.parents.begin(), start.parents.end(), parsed.parents.begin()));
  }
  return 0;
}
