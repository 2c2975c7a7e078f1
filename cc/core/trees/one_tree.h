// Reads one tree from bytes that nothing has checked, as a server gets them.
#ifndef TF_PLUGIN_CC_CORE_TREES_ONE_TREE_H_
#define TF_PLUGIN_CC_CORE_TREES_ONE_TREE_H_

#include <functional>
#include <string_view>

#include "cc/core/trees/brackets.h"

namespace tf_plugin {

// The bytes must be UTF-8 without NUL, with any line endings, and hold exactly one tree. An error
// starts with its line and column.
ParsedTrees ParseOneTree(std::string_view bytes, Dialect dialect);

// The same with any parser, which gets the checked text with line feeds.
ParsedTrees ParseOneTree(std::string_view bytes,
                         const std::function<ParsedTrees(std::string_view)>& parse);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_TREES_ONE_TREE_H_
