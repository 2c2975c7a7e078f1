#include "cc/core/trees/forest.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace tf_plugin {
namespace {

using std::to_string;

// Walks up from a node that no root reaches.
std::string DescribeCycle(const std::vector<int32_t>& parents, int32_t node, int64_t width) {
  for (size_t step = 0; step < parents.size(); ++step) node = parents[node];
  int32_t lowest = node;
  int64_t length = 1;
  for (int32_t other = parents[node]; other != node; other = parents[other], ++length) {
    lowest = std::min(lowest, other);
  }
  constexpr int64_t kShown = 8;
  std::string path;
  node = lowest;
  for (int64_t step = 0; step < std::min(length, kShown); ++step, node = parents[node]) {
    path += to_string(node % width) + " -> ";
  }
  return path + (length > kShown ? "... (" + to_string(length) + " nodes) -> " : "") +
         to_string(lowest % width);
}

}  // namespace

Buckets::Buckets(const std::vector<int32_t>& keys, int64_t count) : starts(count + 1) {
  for (const int32_t key : keys) {
    if (key >= 0) ++starts[key];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  nodes.resize(starts.back());
  for (int32_t node = static_cast<int32_t>(keys.size()); node-- > 0;) {
    if (keys[node] >= 0) nodes[--starts[keys[node]]] = node;
  }
}

Buckets::Buckets(const std::vector<int32_t>& keys)
    : Buckets(keys,
              keys.empty() ? 0 : 1 + std::max(-1, *std::max_element(keys.begin(), keys.end()))) {}

std::string Forest::Build(const int32_t* parents, int64_t rows, int64_t width, bool padded,
                          int64_t arity) {
  if (width > 0 && rows >= std::numeric_limits<int32_t>::max() / width) {
    return "a batch must have fewer than 2^31 nodes";
  }
  const auto name = [&](int64_t node) {
    return "node " + to_string(node % width) + (padded ? " of row " + to_string(node / width) : "");
  };
  parents_.resize(rows * width);
  parents_first_.clear();
  for (int32_t node = 0, row_start = 0; node < size(); ++node) {
    if (node - row_start == width) row_start = node;
    const int32_t parent = parents[node];
    if (parent < kPadding || parent >= width) {
      return name(node) + " has parent " + to_string(parent) + ", but a parent is below " +
             to_string(width) + ", or -1 for a root, or -2 for padding" +
             (padded || parent < 0 ? ""
                                   : ". Was a flat batch cut in pieces, as tf.distribute and "
                                     "Keras's batch_size do? Batch with trees.dataset");
    }
    if (parent >= 0 && parents[row_start + parent] == kPadding) {
      return name(node) + " has parent " + to_string(parent) + ", which is padding";
    }
    parents_[node] = parent < 0 ? parent : row_start + parent;
    if (parent == kNoParent) parents_first_.push_back(node);
  }

  Buckets by_parent(parents_, size());
  first_child_ = std::move(by_parent.starts);
  children_ = std::move(by_parent.nodes);
  const size_t real_nodes = parents_first_.size() + children_.size();
  for (size_t i = 0; i < parents_first_.size(); ++i) {
    const int32_t node = parents_first_[i];
    const Nodes below = children(node);
    if (arity > 0 && below.size > arity) {
      return name(node) + " has " + to_string(below.size) + " children, but arity is " +
             to_string(arity);
    }
    parents_first_.insert(parents_first_.end(), below.begin(), below.end());
  }
  if (parents_first_.size() == real_nodes) return "";
  const std::vector<int32_t> roots = Roots();
  int32_t lost = 0;
  while (roots[lost] >= 0 || parents_[lost] == kPadding) ++lost;
  return name(lost) + " has no root: its parents form the cycle " +
         DescribeCycle(parents_, lost, width);
}

std::vector<int32_t> Forest::Levels(Direction direction) const {
  std::vector<int32_t> levels(size(), -1);
  if (direction == Direction::kDown) {
    for (const int32_t node : parents_first_) {
      levels[node] = parent(node) < 0 ? 0 : levels[parent(node)] + 1;
    }
    return levels;
  }
  for (auto node = parents_first_.rbegin(); node != parents_first_.rend(); ++node) {
    levels[*node] = 0;
    for (const int32_t child : children(*node)) {
      levels[*node] = std::max(levels[*node], levels[child] + 1);
    }
  }
  return levels;
}

std::vector<int32_t> Forest::Roots() const {
  std::vector<int32_t> roots(size(), -1);
  for (const int32_t node : parents_first_) {
    roots[node] = parent(node) < 0 ? node : roots[parent(node)];
  }
  return roots;
}

std::vector<int32_t> Forest::Positions() const {
  std::vector<int32_t> positions(size(), -1);
  for (const int32_t node : parents_first_) {
    if (parent(node) < 0) positions[node] = 0;
    int32_t position = 0;
    for (const int32_t child : children(node)) positions[child] = position++;
  }
  return positions;
}

}  // namespace tf_plugin
