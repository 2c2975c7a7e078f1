// Reads a tree in JSON with protobuf's JSON lexer, which every TensorFlow wheel ships and exports.
#ifndef TF_PLUGIN_CC_KERNELS_TREES_JSON_READER_H_
#define TF_PLUGIN_CC_KERNELS_TREES_JSON_READER_H_

#include <string_view>

#include "cc/core/trees/json_trees.h"

namespace tf_plugin {

// As ParseOneTree, for JSON.
ParsedTrees ParseOneJsonTree(std::string_view bytes, const JsonLayout& layout);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_KERNELS_TREES_JSON_READER_H_
