// Visits a forest in steps of many nodes, on several threads.
#ifndef TF_PLUGIN_CC_CORE_TREES_TRAVERSAL_H_
#define TF_PLUGIN_CC_CORE_TREES_TRAVERSAL_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "cc/core/runtime/workers.h"
#include "cc/core/trees/forest.h"

namespace tf_plugin {

// A block of this many nodes stays in the L2 cache while the weights stream past.
constexpr int64_t kBlockNodes = 96;

// Takes up to kBlockNodes nodes, of which none depends on another.
using BlockVisitor = std::function<void(Nodes)>;

// Visits every node but padding, each after those that come before it in `direction`, or if
// `reversed` in the other one. Each thread takes whole trees if that shares the work evenly, since
// it then never waits; otherwise the threads share each step. `new_visitor` is called once for each
// share.
void Traverse(const Forest& forest, Direction direction, bool reversed, const Workers& workers,
              const std::function<BlockVisitor()>& new_visitor);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_TREES_TRAVERSAL_H_
