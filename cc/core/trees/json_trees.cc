#include "cc/core/trees/json_trees.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "cc/core/trees/forest.h"

namespace tf_plugin {
namespace {

[[noreturn]] void Fail(const JsonValue& at, std::string cause) {
  throw JsonFault{static_cast<size_t>(at.offset), std::move(cause)};
}

bool Is(const JsonValue* value, JsonKind kind) { return value && value->kind == kind; }
bool IsGiven(const JsonValue* value) { return value && value->kind != JsonKind::kNull; }
bool HasOneMember(const JsonValue& value) {
  return value.span > 1 && (*begin(value)).after() == value.after();
}
std::string Quoted(std::string_view key) { return "'" + std::string(key) + "'"; }

class TreeReader {
 public:
  TreeReader(JsonDocument& document, const JsonLayout& layout)
      : document_(document),
        layout_(layout),
        label_key_(layout.label_key.empty() ? "label" : layout.label_key),
        children_key_(layout.children_key.empty() ? "children" : layout.children_key),
        token_key_(layout.token_key.empty() ? "token" : layout.token_key) {}

  ParsedTrees Read() && {
    const JsonValue& top = Unwrapped();
    if (layout_.py150) {
      ReadPy150(top);
    } else if (IsEstree(top)) {
      Grow(top, &TreeReader::DescribeEstree);
    } else {
      Grow(top, &TreeReader::DescribeByKeys);
    }
    tree_.sizes = {static_cast<int64_t>(tree_.parents.size())};
    tree_.starts = {static_cast<size_t>(top.offset)};
    tree_.symbols = std::move(document_).TakeSymbols();
    return std::move(tree_);
  }

 private:
  struct Child {
    const JsonValue* value;
    int32_t edge = 0;
    int64_t start = 0;  // In ESTree, its place in the source.
  };
  struct Node {
    int32_t label, token;
  };
  // Also fills `children_`.
  using Describe = Node (TreeReader::*)(const JsonValue&);

  const std::string& Key(const JsonValue& value) const { return document_.Text(value.key); }
  const std::string& Text(const JsonValue& value) const { return document_.Text(value.text); }

  const char* RecordsHint() const {
    return layout_.tree_key.empty() ? ". If records hold the trees, pass `tree_key`" : "";
  }

  const JsonValue* Find(const JsonValue& object, std::string_view key) const {
    if (object.kind != JsonKind::kObject) return nullptr;
    for (const JsonValue& member : object) {
      if (Key(member) == key) return &member;
    }
    return nullptr;
  }

  int32_t Spelling(const JsonValue& node, std::string_view key) const {
    const JsonValue* value = Find(node, key);
    if (!value) return 0;
    if (!value->is_scalar()) Fail(*value, Quoted(key) + " must be a string or a number");
    return value->text;
  }

  std::optional<int64_t> Integer(const JsonValue* value) const {
    if (!Is(value, JsonKind::kInteger)) return std::nullopt;
    const std::string& text = Text(*value);
    int64_t number;
    if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) {
      Fail(*value, "this index does not fit in 64 bits");
    }
    return number;
  }

  // The tree, without the list or the record around it.
  const JsonValue& Unwrapped() const {
    const bool in_record = !layout_.tree_key.empty();
    const JsonKind tree_kind = layout_.py150 ? JsonKind::kList : JsonKind::kObject;
    const JsonKind kind = in_record ? JsonKind::kObject : tree_kind;
    const JsonValue* top = &document_.root();
    if (top->kind == JsonKind::kList && top->span == 1) Fail(*top, "this string holds no tree");
    if (top->kind == JsonKind::kList && top[1].kind == kind) {
      if (!HasOneMember(*top)) {
        Fail(*top[1].after(), "a second tree starts here, but a string holds one");
      }
      ++top;
    }
    if (in_record) {
      const JsonValue* held = Find(*top, layout_.tree_key);
      if (!held) Fail(*top, "this is not a record with the `tree_key` " + Quoted(layout_.tree_key));
      top = held;
    }
    if (top->kind != tree_kind) {
      Fail(*top, layout_.py150 ? "a tree must be a list of nodes" : "a tree must be an object");
    }
    return *top;
  }

  void Grow(const JsonValue& root, Describe describe) {
    std::vector<std::pair<Child, int32_t>> pending{{{&root}, kNoParent}};
    while (!pending.empty()) {
      const auto [child, parent] = pending.back();
      pending.pop_back();
      children_.clear();
      const Node node = (this->*describe)(*child.value);
      for (auto each = children_.rbegin(); each != children_.rend(); ++each) {
        pending.emplace_back(*each, tree_.parents.size());
      }
      tree_.parents.push_back(parent);
      tree_.labels.push_back(node.label);
      tree_.tokens.push_back(node.token);
      tree_.edges.push_back(Edge(child));
    }
    if (const JsonValue* numbers = Find(root, "node_numbers"); IsGiven(numbers)) Renumber(*numbers);
  }

  int32_t Edge(const Child& child) const {
    if (!layout_.edge_key.empty()) return Spelling(*child.value, layout_.edge_key);
    if (child.edge != 0) return child.edge;
    const JsonValue* own = Find(*child.value, "edge");
    return Is(own, JsonKind::kString) ? own->text : 0;
  }

  void Renumber(const JsonValue& list) {
    const int64_t size = tree_.parents.size();
    const std::string cause =
        "'node_numbers' must list 0 to " + std::to_string(size - 1) + ", once each";
    if (list.kind != JsonKind::kList || list.span != size + 1) Fail(list, cause);
    std::vector<int32_t> numbers;
    std::vector<bool> taken(size);
    for (const JsonValue& item : list) {
      const int64_t number = Integer(&item).value_or(-1);
      if (number < 0 || number >= size || taken[number]) Fail(list, cause);
      taken[number] = true;
      numbers.push_back(number);
    }
    for (int32_t& parent : tree_.parents) parent = parent < 0 ? parent : numbers[parent];
    for (auto* column : {&tree_.parents, &tree_.labels, &tree_.tokens, &tree_.edges}) {
      const std::vector<int32_t> old = *column;
      for (int64_t node = 0; node < size; ++node) (*column)[numbers[node]] = old[node];
    }
  }

  Node DescribeByKeys(const JsonValue& node) {
    if (node.is_scalar()) return {0, node.text};
    if (node.kind == JsonKind::kList) Fail(node, "a child must be an object or a word, not a list");
    const JsonValue* children = Find(node, children_key_);
    if (!Find(node, label_key_) && !Find(node, token_key_) && !(children && HasOneMember(node))) {
      Fail(node, "no key " + Quoted(label_key_) + ". Name it with `label_key`" + RecordsHint());
    }
    if (!IsGiven(children)) {
      RefuseChildrenUnderOtherKeys(node, !children && tree_.parents.empty());
    } else if (children->kind != JsonKind::kList) {
      Fail(node, Quoted(children_key_) + " must be a list");
    } else {
      for (const JsonValue& child : *children) {
        if (child.kind == JsonKind::kNull) Fail(*children, "a child cannot be null");
        children_.push_back({&child});
      }
    }
    return {Spelling(node, label_key_), Spelling(node, token_key_)};
  }

  // If the leaf is `alone`, no node has shown that the key of the children is right. Its words may
  // then be children, and its objects may be the tree of a record.
  void RefuseChildrenUnderOtherKeys(const JsonValue& leaf, bool alone) const {
    const auto may_be_node = [&](const JsonValue& item) {
      return Find(item, label_key_) ||
             (alone && layout_.tree_key.empty() && item.kind == JsonKind::kObject);
    };
    for (const JsonValue& value : leaf) {
      const std::string& key = Key(value);
      if (value.kind == JsonKind::kObject && (key == "fields" || key == "field_types")) continue;
      bool holds_nodes = may_be_node(value);
      if (value.kind == JsonKind::kList) {
        for (const JsonValue& item : value) {
          holds_nodes |= may_be_node(item) || (alone && item.kind == JsonKind::kString);
        }
      }
      if (!holds_nodes) continue;
      Fail(value, Quoted(key) + " holds nodes, but `children_key` is " + Quoted(children_key_) +
                      RecordsHint());
    }
  }

  bool IsEstreeNode(const JsonValue& value) const {
    return Is(Find(value, "type"), JsonKind::kString);
  }

  bool IsEstree(const JsonValue& root) const {
    if (!(layout_.label_key + layout_.children_key + layout_.token_key).empty()) return false;
    // A record may have a `type` too, and ESTree would skip the tree in it.
    for (const JsonValue& value : root) {
      if (Find(value, "children") && !Find(value, "type")) return false;
    }
    const JsonValue* label = Find(root, "label");
    return IsEstreeNode(root) && !(IsGiven(label) && label->is_scalar()) &&
           !Find(root, "children") && !Find(root, "token");
  }

  Node DescribeEstree(const JsonValue& node) {
    constexpr std::string_view kNotSyntax[] = {
        "loc",          "tokens", "errors", "comments", "leadingComments", "trailingComments",
        "innerComments"};
    bool all_placed = true;
    for (const JsonValue& member : node) {
      if (member.is_scalar()) continue;
      if (std::count(std::begin(kNotSyntax), std::end(kNotSyntax), Key(member))) continue;
      for (const JsonValue* value = &member; value != member.after();) {
        if (!IsEstreeNode(*value)) {
          ++value;
          continue;
        }
        const JsonValue* range = Find(*value, "range");
        const bool ranged = Is(range, JsonKind::kList) && range->span > 1;
        const std::optional<int64_t> start = Integer(ranged ? range + 1 : Find(*value, "start"));
        all_placed &= start.has_value();
        children_.push_back({value, member.key, start.value_or(0)});
        value = value->after();
      }
    }
    if (all_placed) {
      std::stable_sort(children_.begin(), children_.end(),
                       [](const Child& a, const Child& b) { return a.start < b.start; });
    }
    return {Find(node, "type")->text, EstreeToken(node)};
  }

  int32_t EstreeToken(const JsonValue& node) {
    const JsonValue* value = Find(node, "value");
    const std::string& type = Text(*Find(node, "type"));
    if (type == "TemplateElement" && Is(value, JsonKind::kObject)) {
      const JsonValue* raw = Find(*value, "raw");
      return raw ? raw->text : 0;
    }
    const JsonValue* regex = Find(node, "regex");
    const JsonValue* pattern = Find(regex ? *regex : node, "pattern");
    const JsonValue* flags = Find(regex ? *regex : node, "flags");
    if (Is(pattern, JsonKind::kString) && Is(flags, JsonKind::kString)) {
      return document_.Intern("/" + Text(*pattern) + "/" + Text(*flags), node.offset);
    }
    for (const char* key : {"name", "raw", "bigint", "value", "operator", "kind"}) {
      const JsonValue* spelled = Find(node, key);
      if (IsGiven(spelled) && spelled->is_scalar()) return spelled->text;
    }
    return type == "Literal" && value ? document_.Intern("null", node.offset) : 0;
  }

  void ReadPy150(const JsonValue& list) {
    for (const JsonValue& node : list) unreached_.push_back(&node);
    // The JavaScript corpus ends each list with a 0.
    if (!unreached_.empty() && Integer(unreached_.back()) == 0) unreached_.pop_back();
    if (unreached_.empty()) Fail(list, "a py150 tree must be a list of one or more nodes");
    Grow(Reach(0, list), &TreeReader::DescribePy150);
    for (size_t index = 0; index < unreached_.size(); ++index) {
      if (unreached_[index]) Fail(list, "node " + std::to_string(index) + " is not below node 0");
    }
  }

  const JsonValue& Reach(size_t index, const JsonValue& from) {
    const JsonValue* node = std::exchange(unreached_[index], nullptr);
    const auto named = [&](const char* cause) { return "node " + std::to_string(index) + cause; };
    if (!node) Fail(from, named(" has two parents, or is in a cycle"));
    if (!Find(*node, "type")) Fail(*node, named(" is not an object with a 'type'"));
    return *node;
  }

  Node DescribePy150(const JsonValue& node) {
    if (const JsonValue* children = Find(node, "children")) {
      if (children->kind != JsonKind::kList) Fail(node, "'children' must be a list of indices");
      for (const JsonValue& child : *children) {
        const int64_t index = Integer(&child).value_or(-1), count = unreached_.size();
        if (index < 0 || index >= count) Fail(child, "this child is not the index of a node");
        children_.push_back({&Reach(index, *children)});
      }
    }
    return {Spelling(node, "type"), Spelling(node, "value")};
  }

  JsonDocument& document_;
  const JsonLayout& layout_;
  const std::string label_key_, children_key_, token_key_;
  ParsedTrees tree_;
  std::vector<Child> children_;
  std::vector<const JsonValue*>
      unreached_;  // py150's nodes. Each becomes null once it has a parent.
};

}  // namespace

ParsedTrees TreeOfJson(JsonDocument&& document, const JsonLayout& layout) {
  return TreeReader(document, layout).Read();
}

}  // namespace tf_plugin
