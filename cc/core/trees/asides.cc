#include "cc/core/trees/asides.h"

#include <algorithm>
#include <utility>

namespace tf_plugin {
namespace {

using Text = std::string_view;
constexpr size_t kEnd = Text::npos;

bool StartsWith(Text text, Text prefix) { return text.substr(0, prefix.size()) == prefix; }
bool IsOneOf(char c, Text set) { return set.find(c) != kEnd; }
bool IsLetter(char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }

// The end of the text reads as the end of a line.
char CharAt(Text text, size_t at) { return at < text.size() ? text[at] : '\n'; }
size_t Find(Text text, Text set, size_t from) {
  return std::min(text.find_first_of(set, from), text.size());
}
size_t Skip(Text text, Text set, size_t from) {
  return std::min(text.find_first_not_of(set, from), text.size());
}

size_t CommentBlock(Text text) {
  constexpr std::pair<Text, Text> kMarks[] = {
      {"/*", "*/"}, {"/~*", "*~/"}, {"<!--", "-->"}, {"#|", "|#"}};
  for (const auto& [opening, closing] : kMarks) {
    if (!StartsWith(text, opening)) continue;
    const size_t end = text.find(closing, opening.size());
    return end == kEnd ? kEnd : end + closing.size();
  }
  return 0;
}

bool IsComment(Text text, bool atoms_are_trees) {
  if (StartsWith(text, "//")) return true;
  const char next = CharAt(text, 1);
  return IsOneOf(text[0], "#;%") && (!atoms_are_trees || IsSpace(next) || next == text[0]);
}

bool IsBanner(Text text) {
  if (StartsWith(text, "*x*") || StartsWith(text, "* ")) return true;
  return IsOneOf(text[0], "*=-_~") && CharAt(text, 1) == text[0];
}

bool HasNestedBrackets(Text text) {
  bool open = false;
  for (const char c : text) {
    if (c == '(' && open) return true;
    if (c == '(' || c == ')') open = c == '(';
  }
  return false;
}

// As in (NP (DT the), but not in prose such as f(g(x, y)) or (as in Marcus (1993)).
bool HasNodeInNode(Text text) {
  for (size_t outer = text.find('('); outer != kEnd; outer = text.find('(', outer + 1)) {
    const size_t inner = Find(text, "()", outer + 1);
    if (CharAt(text, inner) != '(' || (outer > 0 && IsLetter(text[outer - 1]))) continue;
    const size_t label_end = Find(text, " \t(", Skip(text, " \t", outer + 1));
    const size_t next = Skip(text, " \t", label_end);
    // In tree-sitter's output, a range or a field's name comes between them.
    const bool adjacent =
        next == inner || text[next] == '[' || text[Find(text, " \t(", next) - 1] == ':';
    if (adjacent && IsOneOf(CharAt(text, Find(text, " \t()", inner + 1)), " \t(")) return true;
  }
  return false;
}

// Whether a node such as (NN rain) ends the line, or a cell of it.
bool EndsInNode(Text text) {
  for (size_t open = text.find('('); open != kEnd; open = text.find('(', open + 1)) {
    const size_t close = Find(text, "()", open + 1);
    if (CharAt(text, close) != ')' || Find(text, " ()", open + 1) == close) continue;
    if (IsOneOf(CharAt(text, Skip(text, " ", close + 1)), "\t\n")) return true;
  }
  return false;
}

// <S ID=1> or </S>. In <DATE>1996-01-01</DATE>, the text goes with the first tag.
size_t Tag(Text text) {
  if (text[0] != '<' || !(IsLetter(CharAt(text, 1)) || IsOneOf(CharAt(text, 1), "/?!"))) return 0;
  size_t at = Find(text, "<>\"\n", 1);
  while (CharAt(text, at) == '"') {
    at = Find(text, "\"\n", at + 1);
    if (CharAt(text, at) == '"') at = Find(text, "<>\"\n", at + 1);
  }
  if (CharAt(text, at++) != '>') return 0;
  if (text[1] == '/' || CharAt(text, Skip(text, " \t", at)) == '(') return at;
  const size_t next = Find(text, "<\n", at);
  const Text content = text.substr(at, next - at);
  const bool remark =
      !HasNestedBrackets(content) && std::count(content.begin(), content.end(), '(') ==
                                         std::count(content.begin(), content.end(), ')');
  return remark && StartsWith(text.substr(next), "</") ? next : at;
}

// 12, 12., 3:12 or [12], before a tree or alone on its line; or a name such as s_12, before a tab.
size_t SentenceNumber(Text text, bool atoms_are_trees) {
  const Text word = text.substr(0, Find(text, " \t\n()\"", 0));
  if (std::none_of(word.begin(), word.end(), IsDigit)) return 0;
  const char next = CharAt(text, Skip(text, " \t", word.size()));
  const bool numeric = Skip(word, "0123456789.:-[]", 0) == word.size();
  const bool fits = next == '(' ? numeric || text[word.size()] == '\t'
                                : next == '\n' && numeric && !atoms_are_trees;
  return fits ? word.size() : 0;
}

}  // namespace

size_t AsideLength(Text text, AsideContext context) {
  // Files that were joined leave their byte order marks, and DOS its end-of-file marks.
  for (const Text mark : {"\xef\xbb\xbf", "\x1a"}) {
    if (StartsWith(text, mark)) return mark.size();
  }
  if (const size_t length = CommentBlock(text)) return length;
  if (const size_t length = Tag(text)) return length;
  if ((context.starts_line || context.after_space) && IsComment(text, context.atoms_are_trees)) {
    return Find(text, "\n", 0);
  }
  if (!context.starts_line) return 0;
  return IsBanner(text) ? Find(text, "\n", 0) : SentenceNumber(text, context.atoms_are_trees);
}

bool HidesTree(Text aside, bool starts_line) {
  if (aside.find('(') == kEnd || CommentBlock(aside) != 0) return false;
  const size_t marks = Skip(aside, "#;%/", 0);
  const bool bracket_first = marks > 0 && CharAt(aside, Skip(aside, " \t", marks)) == '(';
  if (bracket_first && starts_line) return false;
  const bool prose =
      aside[0] == '<' || (marks > 0 && !bracket_first && IsSpace(CharAt(aside, marks)));
  return prose ? HasNodeInNode(aside) : HasNestedBrackets(aside) || EndsInNode(aside);
}

}  // namespace tf_plugin
