#include "cc/core/trees/traversal.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <queue>
#include <utility>

#include "hwy/base.h"

namespace tf_plugin {
namespace {

// Larger groups have fewer thin steps; smaller ones even out threads of unequal speed.
constexpr int64_t kGroupNodes = 2000;
// Fewer rows than this are not worth waking a thread for.
constexpr int64_t kShareNodes = 16;
// A multiple of this many rows fills whole tiles on every instruction set.
constexpr int64_t kTileNodes = 12;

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

// Nodes in the order of their visits, and where each step ends. No node depends on another of its
// step.
struct Steps {
  template <class Visit>
  void ForEach(bool reversed, const Visit& visit) const {
    for (size_t i = 1; i < ends.size(); ++i) {
      const size_t step = reversed ? ends.size() - i : i;
      visit(Nodes{nodes.data() + ends[step - 1], ends[step] - ends[step - 1]},
            i + 1 == ends.size());
    }
  }

  std::vector<int32_t> nodes, ends = {0};
};

// Orders whole trees from their roots down, with a step for each height. Near the roots, a height
// has so few nodes that the step would only wait for the weights to arrive. So each step is filled
// up to whole tiles with the highest other nodes whose parents are done. The leaves come last.
Steps FromTheRoots(const Forest& forest, const std::vector<int32_t>& heights, Nodes nodes) {
  Steps steps;
  steps.nodes.reserve(nodes.size);
  std::priority_queue<std::pair<int32_t, int32_t>> ready;
  const auto offer = [&](int32_t node) {
    if (heights[node] > 0) ready.emplace(heights[node], -node);
  };
  for (const int32_t node : nodes) {
    if (forest.parent(node) == kNoParent) offer(node);
  }
  while (!ready.empty()) {
    const int32_t height = ready.top().first;
    for (int64_t size = 0;
         !ready.empty() && (ready.top().first == height || size % kTileNodes != 0); ++size) {
      steps.nodes.push_back(-ready.top().second);
      ready.pop();
    }
    for (size_t i = steps.ends.back(); i < steps.nodes.size(); ++i) {
      for (const int32_t child : forest.children(steps.nodes[i])) offer(child);
    }
    steps.ends.push_back(steps.nodes.size());
  }
  std::copy_if(nodes.begin(), nodes.end(), std::back_inserter(steps.nodes),
               [&](int32_t node) { return heights[node] == 0; });
  steps.ends.push_back(steps.nodes.size());
  return steps;
}

void VisitInBlocks(Nodes nodes, const BlockVisitor& visit) {
  const int64_t blocks = hwy::DivCeil(nodes.size, kBlockNodes);
  for (int64_t block = 0, done = 0; block < blocks; ++block) {
    const int64_t left = nodes.size - done;
    const int64_t size =
        std::min(left, hwy::DivCeil(left, kTileNodes * (blocks - block)) * kTileNodes);
    visit(nodes.Part(done, size));
    done += size;
  }
}

// Nothing waits for the last step of a group, so any thread may take blocks of it. On the way down
// it holds the leaves, which are enough work to even the threads out.
class LastStep {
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
  const std::vector<int32_t> heights = forest.Levels(Direction::kUp);
  const int64_t size = forest.size() - std::count(heights.begin(), heights.end(), -1);
  if (size == 0) return;
  const bool upwards = (direction == Direction::kUp) != reversed;

  const std::vector<int32_t> groups = GroupTrees(forest, size, workers.count);
  if (groups.empty()) {
    std::vector<BlockVisitor> visitors(workers.count);
    std::generate(visitors.begin(), visitors.end(), new_visitor);
    const std::vector<int32_t> all = Buckets(heights).nodes;
    FromTheRoots(forest, heights, {all.data(), size}).ForEach(upwards, [&](Nodes step, bool) {
      const int64_t shares = std::clamp<int64_t>(step.size / kShareNodes, 1, workers.count);
      workers.for_each(shares, [&](int64_t share) {
        const int64_t begin = step.size * share / shares, end = step.size * (share + 1) / shares;
        VisitInBlocks(step.Part(begin, end - begin), visitors[share]);
      });
    });
    return;
  }

  const Buckets by_group(groups);
  std::vector<Steps> steps(by_group.count());
  std::vector<LastStep> last_steps(by_group.count());
  workers.for_each(by_group.count(), [&](int64_t group) {
    const BlockVisitor visit = new_visitor();
    steps[group] = FromTheRoots(forest, heights, by_group[group]);
    steps[group].ForEach(upwards, [&](Nodes step, bool last) {
      last ? last_steps[group].Open(step) : VisitInBlocks(step, visit);
    });
    last_steps[group].Drain(visit);
    // With no group left to start, this thread helps the others.
    if (group + workers.count < by_group.count()) return;
    for (LastStep& other : last_steps) other.Drain(visit);
  });
}

}  // namespace tf_plugin
