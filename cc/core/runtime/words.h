// Reads the lines of words that describe an op's work.
#ifndef TF_PLUGIN_CC_CORE_RUNTIME_WORDS_H_
#define TF_PLUGIN_CC_CORE_RUNTIME_WORDS_H_

#include <algorithm>
#include <charconv>
#include <string_view>

namespace tf_plugin {

// Removes the text up to the separator, and returns it.
inline std::string_view Take(std::string_view& text, char separator) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(piece.size() + 1, text.size()));
  return piece;
}

template <class Integer>
bool Parse(std::string_view word, Integer& value, int base = 10) {
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value, base);
  return error == std::errc() && end == word.data() + word.size();
}

// Errors quote the text, and must be valid strings.
inline bool IsPrintable(std::string_view text) {
  return std::all_of(text.begin(), text.end(),
                     [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); });
}

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_RUNTIME_WORDS_H_
