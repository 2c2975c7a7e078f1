// Finds the tree in a JSON document. tf_plugin/trees/_formats/_json.py has the same rules for
// files, and tests/trees/test_decode_json.py compares the two.
#ifndef TF_PLUGIN_CC_CORE_TREES_JSON_TREES_H_
#define TF_PLUGIN_CC_CORE_TREES_JSON_TREES_H_

#include <string>

#include "cc/core/trees/brackets.h"
#include "cc/core/trees/json_document.h"

namespace tf_plugin {

struct JsonLayout {
  bool py150 = false;
  // An empty key has not been named.
  std::string tree_key, label_key, children_key, token_key, edge_key;
};

// Gives exactly one tree, or throws JsonFault. Nodes are in preorder, unless the root lists another
// numbering.
ParsedTrees TreeOfJson(JsonDocument&& document, const JsonLayout& layout);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_TREES_JSON_TREES_H_
