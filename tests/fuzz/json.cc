// Any text gives an error with its place, or one valid tree.
#include <algorithm>

#include "cc/core/trees/forest.h"
#include "cc/kernels/trees/json_reader.h"
#include "tests/cc/check.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace tf_plugin;
  static const JsonLayout kLayouts[] = {
      {}, {false, "ast"}, {false, "", "type", "body", "value", "kind"}, {true}, {true, "ast"}};
  for (const JsonLayout& layout : kLayouts) {
    const ParsedTrees tree = ParseOneJsonTree({data, size}, layout);
    if (!tree.error.empty()) {
      CHECK(tree.error.rfind("line ", 0) == 0);
      continue;
    }
    const int64_t nodes = tree.parents.size();
    CHECK(tree.sizes == std::vector<int64_t>{nodes});
    CHECK(Forest().Build(tree.parents.data(), 1, nodes, false, 0).empty());
    CHECK(std::count(tree.parents.begin(), tree.parents.end(), kNoParent) == 1);
    for (const auto* column : {&tree.labels, &tree.tokens, &tree.edges}) {
      CHECK(column->size() == tree.parents.size());
      for (const size_t symbol : *column) CHECK(symbol < tree.symbols.size());
    }
  }
  return 0;
}
