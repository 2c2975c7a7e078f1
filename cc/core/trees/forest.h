// A batch of trees whose links have been checked, and its nodes grouped by level.
#ifndef TF_PLUGIN_CC_CORE_TREES_FOREST_H_
#define TF_PLUGIN_CC_CORE_TREES_FOREST_H_

#include <cstdint>
#include <string>
#include <vector>

namespace tf_plugin {

constexpr int32_t kNoParent = -1;
constexpr int32_t kPadding = -2;

enum class Direction { kUp, kDown };

struct Nodes {
  const int32_t* begin() const { return first; }
  const int32_t* end() const { return first + size; }
  int32_t operator[](int64_t i) const { return first[i]; }
  Nodes Part(int64_t from, int64_t count) const { return {first + from, count}; }

  const int32_t* first;
  int64_t size;
};

// Nodes are numbered through the whole batch. Everything here takes linear time.
class Forest {
 public:
  // `parents` has `rows` rows of `width`, each numbered from zero; a flat batch is one row. An
  // `arity` of zero allows any number of children. Returns an error message, or "" if all is well.
  std::string Build(const int32_t* parents, int64_t rows, int64_t width, bool padded,
                    int64_t arity);

  int32_t size() const { return static_cast<int32_t>(parents_.size()); }
  int32_t parent(int32_t node) const { return parents_[node]; }
  Nodes children(int32_t node) const {
    return {children_.data() + first_child_[node], first_child_[node + 1] - first_child_[node]};
  }

  // These give each node's height or depth, its root, and its position among its siblings. Padding
  // gets -1.
  std::vector<int32_t> Levels(Direction direction) const;
  std::vector<int32_t> Roots() const;
  std::vector<int32_t> Positions() const;

 private:
  std::vector<int32_t> parents_, first_child_, children_;
  std::vector<int32_t> parents_first_;  // Every node but padding.
};

// The nodes whose key is not negative, sorted by key and then by number.
struct Buckets {
  Buckets(const std::vector<int32_t>& keys, int64_t count);
  explicit Buckets(const std::vector<int32_t>& keys);
  int64_t count() const { return static_cast<int64_t>(starts.size()) - 1; }
  Nodes operator[](int64_t key) const {
    return {nodes.data() + starts[key], starts[key + 1] - starts[key]};
  }

  std::vector<int32_t> starts, nodes;
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_TREES_FOREST_H_
