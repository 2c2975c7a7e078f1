#include "cc/kernels/trees/json_reader.h"

#include <limits>
#include <string>
#include <utility>

#include "cc/core/trees/one_tree.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/json/internal/lexer.h"

namespace tf_plugin {
namespace {

using ::google::protobuf::json_internal::JsonLexer;

// The lexer skips blanks between the halves of a surrogate pair. It has accepted this `string`.
bool SplitsPair(std::string_view string) {
  for (size_t at = string.find('\\'); at != string.npos; at = string.find('\\', at + 2)) {
    const bool is_high = string[at + 1] == 'u' &&
                         (string[at + 2] == 'd' || string[at + 2] == 'D') &&
                         std::string_view("89abAB").find(string[at + 3]) != string.npos;
    if (is_high && string[at + 6] != '\\') return true;
  }
  return false;
}

// Pulls values from the lexer. Protobuf's own walk over them recurses, and so does jsoncpp's, so
// the open objects and lists are kept in the document instead.
class Reader {
 public:
  Reader(std::string_view text, JsonDocument& document)
      : text_(text),
        document_(document),
        stream_(text.data(), text.size()),
        lexer_(&stream_, {}),
        start_(lexer_.BeginMark().value) {}

  void Read() {
    if (Next().empty()) throw JsonFault{0, "this string holds no tree"};
    bool just_opened = ReadValue();
    while (const JsonValue* open = document_.open()) {
      const bool object = open->kind == JsonKind::kObject;
      if (Take(object ? "}" : "]")) {
        document_.Close();
        just_opened = false;
        continue;
      }
      if (!just_opened && !Take(",")) Expected(object ? "',' or '}'" : "',' or ']'");
      if (object) ReadKey();
      just_opened = ReadValue();
    }
    if (!Next().empty()) throw JsonFault{at_, "a second value starts here, but a string holds one"};
  }

 private:
  [[noreturn]] void Expected(const std::string& what) const {
    throw JsonFault{at_, "this is not valid JSON: expected " + what};
  }

  // The text from the next token on. The lexer's own offsets leave out some tokens.
  std::string_view Next() {
    lexer_.SkipToToken().IgnoreError();
    at_ = Consumed();
    return text_.substr(at_);
  }

  size_t Consumed() const { return start_.UpToUnread().AsView().size(); }

  bool Take(std::string_view token) {
    return Next().substr(0, token.size()) == token && lexer_.Expect(token).ok();
  }

  auto TakeString(const char* what) {
    if (Next().substr(0, 1) != "\"") Expected(what);
    auto text = lexer_.ParseUtf8();
    if (!text.ok() || SplitsPair(text_.substr(at_, Consumed() - at_))) {
      Expected("a closed string, with valid escapes and no control characters");
    }
    return std::move(text->value);
  }

  void ReadKey() {
    const auto key = TakeString("a key in double quotes");
    document_.AddKey(key, at_);
    if (!Take(":")) Expected("':'");
  }

  // Returns whether the value is an object or a list, which stays open.
  bool ReadValue() {
    const std::string_view rest = Next();
    if (rest.substr(0, 1) == "\"") {
      const auto text = TakeString("a string");
      document_.Add(JsonKind::kString, text, at_);
      return false;
    }
    // Python writes the last three.
    constexpr std::pair<std::string_view, JsonKind> kWords[] = {
        {"{", JsonKind::kObject},       {"[", JsonKind::kList},         {"null", JsonKind::kNull},
        {"true", JsonKind::kOther},     {"false", JsonKind::kOther},    {"NaN", JsonKind::kOther},
        {"Infinity", JsonKind::kOther}, {"-Infinity", JsonKind::kOther}};
    for (const auto& [word, kind] : kWords) {
      if (rest.substr(0, word.size()) != word || !Take(word)) continue;
      document_.Add(kind, kind == JsonKind::kOther ? word : "", at_);
      return kind == JsonKind::kObject || kind == JsonKind::kList;
    }
    if (!lexer_.Peek(JsonLexer::kNum)) Expected("a value");
    const auto number = lexer_.ParseRawNumber();
    if (!number.ok()) Expected("a number within the range of float64, and then ',', ']' or '}'");
    document_.AddNumber(number->value, at_);
    return false;
  }

  const std::string_view text_;
  JsonDocument& document_;
  google::protobuf::io::ArrayInputStream stream_;
  JsonLexer lexer_;
  const google::protobuf::json_internal::Mark start_;
  size_t at_ = 0;  // Where the latest token starts.
};

}  // namespace

ParsedTrees ParseOneJsonTree(std::string_view bytes, const JsonLayout& layout) {
  return ParseOneTree(bytes, [&](std::string_view text) {
    try {
      if (text.size() > std::numeric_limits<int32_t>::max()) {
        throw JsonFault{0, "a string of JSON must be shorter than 2^31 bytes"};
      }
      JsonDocument document;
      Reader(text, document).Read();
      return TreeOfJson(std::move(document), layout);
    } catch (const JsonFault& fault) {
      ParsedTrees failed;
      failed.error = fault.cause;
      failed.error_offset = fault.offset;
      return failed;
    }
  });
}

}  // namespace tf_plugin
