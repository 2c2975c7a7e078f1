// Recognises what treebanks put between their trees: comments, banners, tags and sentence numbers.
#ifndef TF_PLUGIN_CC_CORE_TREES_ASIDES_H_
#define TF_PLUGIN_CC_CORE_TREES_ASIDES_H_

#include <cstddef>
#include <string_view>

namespace tf_plugin {

// ASCII only: a no-break space is part of a word.
inline bool IsSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }

struct AsideContext {
  bool starts_line;  // No tree or atom comes before it on its line.
  bool after_space;
  bool atoms_are_trees;  // If so, less counts as an aside.
};

// The length of the aside that `text` starts with: 0 if there is none, and npos for a comment block
// that is never closed.
size_t AsideLength(std::string_view text, AsideContext context);

// Whether skipping this aside would lose a tree. One that is plainly commented out does not count:
// it is in a comment block, or follows the mark that starts a line of comment.
bool HidesTree(std::string_view aside, bool starts_line);

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_TREES_ASIDES_H_
