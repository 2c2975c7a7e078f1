// A JSON text that has been parsed, in one flat array so that nothing recurses at any depth.
#ifndef TF_PLUGIN_CC_CORE_TREES_JSON_DOCUMENT_H_
#define TF_PLUGIN_CC_CORE_TREES_JSON_DOCUMENT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cc/core/trees/symbols.h"

namespace tf_plugin {

// What is thrown for a text that is not JSON, or not a tree.
struct JsonFault {
  size_t offset;
  std::string cause;
};

// kOther is true, false, or a number that is not written as an integer.
enum class JsonKind : uint8_t { kObject, kList, kString, kInteger, kOther, kNull };

// Values lie in the order of the text, so the contents of one follow it directly.
struct JsonValue {
  bool is_scalar() const { return kind != JsonKind::kObject && kind != JsonKind::kList; }
  const JsonValue* after() const { return this + span; }

  JsonKind kind;
  int32_t key;     // A symbol. It is empty outside an object.
  int32_t text;    // A symbol: how Python's reader spells this scalar.
  int32_t span;    // How many values it covers, with itself.
  int32_t offset;  // Where it starts in the text.
};

// Takes the values of a text one by one. The text is shorter than 2^31 bytes.
class JsonDocument {
 public:
  JsonDocument() : table_(symbols_) {}
  JsonDocument(const JsonDocument&) = delete;

  // Names the next value.
  void AddKey(std::string_view key, size_t offset);
  // An object or a list stays open until `Close`.
  void Add(JsonKind kind, std::string_view text, size_t offset);
  void AddNumber(std::string_view written, size_t offset);
  void Close();

  // The innermost open value, or null.
  const JsonValue* open() const { return open_.empty() ? nullptr : &values_[open_.back()]; }
  const JsonValue& root() const { return values_.front(); }

  int32_t Intern(std::string_view text, size_t offset) { return table_.Intern(text, offset); }
  const std::string& Text(int32_t symbol) const { return symbols_[symbol].text; }
  std::vector<Symbol> TakeSymbols() && { return std::move(symbols_); }

 private:
  std::vector<JsonValue> values_;
  std::vector<int32_t> open_;
  std::vector<Symbol> symbols_;
  SymbolTable table_;
  std::vector<int32_t> last_owners_;  // For each symbol, the last object with it as a key, or -1.
  int32_t key_ = 0;
};

// The values directly inside an object or a list, for a `for` loop.
struct Members {
  const JsonValue& operator*() const { return *at; }
  void operator++() { at = at->after(); }
  bool operator!=(const Members& other) const { return at != other.at; }

  const JsonValue* at;
};

inline Members begin(const JsonValue& value) { return {&value + 1}; }
inline Members end(const JsonValue& value) { return {value.after()}; }

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_TREES_JSON_DOCUMENT_H_
