#include "cc/core/trees/traversal.h"

#include <algorithm>

#include "hwy/base.h"

namespace tf_plugin {
namespace {

// Larger groups have fewer thin levels; smaller ones even out threads of unequal speed.
constexpr int64_t kGroupNodes = 2000;
// Fewer rows than this are not worth waking a thread for.
constexpr int64_t kShareNodes = 16;

// Returns each node's group, or an empty vector if whole trees cannot be shared out evenly.
std::vector<int32_t> GroupTrees(const Forest& forest, int64_t nodes, int threads) {
  std::vector<int32_t> groups = forest.Roots(), of_root(forest.size());
  for (const int32_t root : groups) {
    if (root >= 0) ++of_root[root];
  }
  const int64_t count = hwy::DivCeil(nodes, kGroupNodes * threads) * threads;
  int64_t before = 0;
  for (int32_t& entry : of_root) {
    const int64_t size = entry;
    if (2 * size * threads > 3 * nodes) return {};
    entry = static_cast<int32_t>((before + size / 2) * count / nodes);
    before += size;
  }
  for (int32_t& entry : groups) {
    if (entry >= 0) entry = of_root[entry];
  }
  return groups;
}

void VisitInBlocks(Nodes nodes, const BlockVisitor& visit) {
  const int64_t blocks = hwy::DivCeil(nodes.size, kBlockNodes);
  for (int64_t block = 0, done = 0; block < blocks; ++block) {
    // A multiple of 12 rows fills whole tiles on every instruction set.
    const int64_t left = nodes.size - done;
    const int64_t size = std::min(left, hwy::DivCeil(left, 12 * (blocks - block)) * 12);
    visit(nodes.Part(done, size));
    done += size;
  }
}

template <class Visit>
void ForEachLevel(Nodes sorted, const std::vector<int32_t>& levels, const Visit& visit) {
  for (int64_t begin = 0, end = 0; begin < sorted.size; begin = end) {
    while (end < sorted.size && levels[sorted[end]] == levels[sorted[begin]]) ++end;
    visit(sorted.Part(begin, end - begin));
  }
}

}  // namespace

void Traverse(const Forest& forest, Direction direction, bool reversed, const Workers& workers,
              const std::function<BlockVisitor()>& new_visitor) {
  const std::vector<int32_t> levels = forest.Levels(direction);
  std::vector<int32_t> order = Buckets(levels).nodes;
  if (order.empty()) return;
  if (reversed) std::reverse(order.begin(), order.end());
  const Nodes all{order.data(), static_cast<int64_t>(order.size())};

  const std::vector<int32_t> groups = GroupTrees(forest, all.size, workers.count);
  if (groups.empty()) {
    std::vector<BlockVisitor> visitors(workers.count);
    std::generate(visitors.begin(), visitors.end(), new_visitor);
    ForEachLevel(all, levels, [&](Nodes level) {
      const int64_t shares = std::clamp<int64_t>(level.size / kShareNodes, 1, workers.count);
      workers.for_each(shares, [&](int64_t share) {
        const int64_t begin = level.size * share / shares, end = level.size * (share + 1) / shares;
        VisitInBlocks(level.Part(begin, end - begin), visitors[share]);
      });
    });
    return;
  }

  std::vector<int32_t> keys;
  for (const int32_t node : all) keys.push_back(groups[node]);
  Buckets by_group(keys);
  for (int32_t& entry : by_group.nodes) entry = all[entry];
  workers.for_each(by_group.count(), [&](int64_t group) {
    const BlockVisitor visit = new_visitor();
    ForEachLevel(by_group[group], levels, [&](Nodes level) { VisitInBlocks(level, visit); });
  });
}

}  // namespace tf_plugin
