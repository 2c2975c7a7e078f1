#include "cc/core/trees/one_tree.h"

#include <algorithm>
#include <string>

namespace tf_plugin {
namespace {

bool IsContinuation(unsigned char byte) { return (byte & 0xc0) == 0x80; }

// The length of the longest prefix that is UTF-8.
size_t ValidLength(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    const unsigned char first = text[at];
    if (first < 0x80) {
      ++at;
      continue;
    }
    const size_t size = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    if (first < 0xc2 || first > 0xf4 || size > text.size() - at) break;
    // These limits rule out overlong forms, surrogates, and code points above U+10FFFF.
    const unsigned char second = text[at + 1];
    if (second < (first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80)) break;
    if (second > (first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf)) break;
    if (!std::all_of(text.begin() + at + 1, text.begin() + at + size, IsContinuation)) break;
    at += size;
  }
  return at;
}

std::string WithLineFeeds(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at, 2) != "\r\n") result += text[at] == '\r' ? '\n' : text[at];
  }
  return result;
}

ParsedTrees ErrorAt(std::string_view text, size_t offset, const std::string& cause) {
  const std::string_view before = text.substr(0, offset);
  const std::string_view in_line = before.substr(before.rfind('\n') + 1);
  const size_t line = 1 + std::count(before.begin(), before.end(), '\n');
  const size_t column =
      1 + in_line.size() - std::count_if(in_line.begin(), in_line.end(), IsContinuation);
  ParsedTrees failed;
  failed.error =
      "line " + std::to_string(line) + ", column " + std::to_string(column) + ": " + cause;
  return failed;
}

}  // namespace

ParsedTrees ParseOneTree(std::string_view bytes, Dialect dialect) {
  return ParseOneTree(bytes,
                      [=](std::string_view text) { return ParseBrackets(text, dialect, true); });
}

ParsedTrees ParseOneTree(std::string_view text,
                         const std::function<ParsedTrees(std::string_view)>& parse) {
  if (text.find('\r') != text.npos) return ParseOneTree(WithLineFeeds(text), parse);
  if (text.substr(0, 3) == "\xef\xbb\xbf") text.remove_prefix(3);
  if (const size_t valid = std::min(ValidLength(text), text.find('\0')); valid < text.size()) {
    return ErrorAt(text, valid, "this is not UTF-8 text");
  }
  ParsedTrees parsed = parse(text);
  if (!parsed.error.empty()) return ErrorAt(text, parsed.error_offset, parsed.error);
  if (parsed.sizes.empty()) return ErrorAt(text, 0, "this string holds no tree");
  if (parsed.sizes.size() > 1) {
    return ErrorAt(text, parsed.starts[1], "a second tree starts here, but a string holds one");
  }
  for (const Symbol& symbol : parsed.symbols) {
    if (ValidLength(symbol.text) < symbol.text.size()) {
      return ErrorAt(text, symbol.offset, "the escapes in this atom are not UTF-8");
    }
  }
  return parsed;
}

}  // namespace tf_plugin
