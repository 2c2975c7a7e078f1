#include "cc/core/trees/traversal.h"

#include <algorithm>
#include <atomic>
#include <utility>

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
  std::vector<std::pair<int64_t, int32_t>> trees;
  for (int32_t root = 0; root < forest.size(); ++root) {
    if (2 * int64_t{of_root[root]} * threads > 3 * nodes) return {};
    if (of_root[root] > 0) trees.emplace_back(of_root[root], root);
  }
  // Neighbours stay together in a large batch, which has enough groups to even itself out.
  const int64_t count = hwy::DivCeil(nodes, kGroupNodes * threads) * threads;
  if (count > threads) {
    int64_t before = 0;
    for (const auto& [size, root] : trees) {
      of_root[root] = static_cast<int32_t>((before + size / 2) * count / nodes);
      before += size;
    }
  } else {
    // Each tree, from the largest down, joins the group that has the fewest nodes.
    std::sort(trees.rbegin(), trees.rend());
    std::vector<int64_t> loads(count);
    for (const auto& [size, root] : trees) {
      const auto lightest = std::min_element(loads.begin(), loads.end());
      *lightest += size;
      of_root[root] = static_cast<int32_t>(lightest - loads.begin());
    }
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

// Nothing waits for the last level of a group, so any thread may take blocks of it. In the backward
// pass it holds the leaves, which are enough work to even the threads out.
class LastLevel {
 public:
  void Open(Nodes nodes) {
    nodes_ = nodes;
    open_ = true;
  }

  void Drain(const BlockVisitor& visit) {
    constexpr int64_t kStep = kBlockNodes / 2;
    if (!open_) return;
    for (int64_t begin; (begin = taken_.fetch_add(kStep)) < nodes_.size;) {
      visit(nodes_.Part(begin, std::min(kStep, nodes_.size - begin)));
    }
  }

 private:
  Nodes nodes_{};
  std::atomic<bool> open_ = false;
  std::atomic<int64_t> taken_ = 0;
};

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
  std::vector<LastLevel> last_levels(by_group.count());
  workers.for_each(by_group.count(), [&](int64_t group) {
    const BlockVisitor visit = new_visitor();
    const Nodes own = by_group[group];
    ForEachLevel(own, levels, [&](Nodes level) {
      if (level.end() == own.end()) return last_levels[group].Open(level);
      VisitInBlocks(level, visit);
    });
    last_levels[group].Drain(visit);
    // With no group left to start, this thread helps the others.
    if (group + workers.count < by_group.count()) return;
    for (LastLevel& other : last_levels) other.Drain(visit);
  });
}

}  // namespace tf_plugin
