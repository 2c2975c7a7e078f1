#include "cc/core/trees/json_document.h"

#include <algorithm>
#include <charconv>

namespace tf_plugin {
namespace {

// Python's reader holds such a number as a Decimal, and this is how that prints: 1e3 as 1E+3.
std::string AsPythonDecimal(std::string_view written, size_t offset) {
  const size_t mark = std::min(written.find_first_of("eE"), written.size());
  int64_t exponent = 0;
  if (mark < written.size()) {
    const char* first = written.data() + mark + 1 + (written.substr(mark + 1, 1) == "+");
    const auto [last, error] = std::from_chars(first, written.data() + written.size(), exponent);
    constexpr int64_t kLimit = 100'000'000'000'000'000;
    if (error != std::errc() || exponent < -kLimit || exponent > kLimit) {
      throw JsonFault{offset, "this number's exponent is out of range"};
    }
  }
  const bool negative = written[0] == '-';
  std::string digits(written.substr(negative, mark - negative));
  if (const size_t point = digits.find('.'); point != digits.npos) {
    digits.erase(point, 1);
    exponent -= digits.size() - point;
  }
  digits.erase(0, std::min(digits.find_first_not_of('0'), digits.size() - 1));
  const int64_t count = digits.size(), whole = exponent + count;
  const int64_t point = exponent <= 0 && whole > -6 ? whole : 1;
  if (point <= 0) {
    digits.insert(0, "0." + std::string(-point, '0'));
  } else if (point < count) {
    digits.insert(point, ".");
  }
  if (whole != point) digits += (whole > point ? "E+" : "E") + std::to_string(whole - point);
  return negative ? "-" + digits : digits;
}

}  // namespace

void JsonDocument::AddKey(std::string_view key, size_t offset) { key_ = Intern(key, offset); }

void JsonDocument::Add(JsonKind kind, std::string_view text, size_t offset) {
  values_.push_back({kind, key_, Intern(text, offset), 1, static_cast<int32_t>(offset)});
  key_ = 0;
  if (!values_.back().is_scalar()) open_.push_back(values_.size() - 1);
}

void JsonDocument::AddNumber(std::string_view written, size_t offset) {
  if (written.find_first_of(".eE") == written.npos) {
    Add(JsonKind::kInteger, written == "-0" ? "0" : written, offset);
  } else {
    Add(JsonKind::kOther, AsPythonDecimal(written, offset), offset);
  }
}

void JsonDocument::Close() {
  const int32_t index = open_.back();
  open_.pop_back();
  JsonValue& closed = values_[index];
  closed.span = values_.size() - index;
  if (closed.kind != JsonKind::kObject) return;
  last_owners_.resize(symbols_.size(), -1);
  for (const JsonValue& member : closed) {
    if (last_owners_[member.key] == index) {
      throw JsonFault{static_cast<size_t>(member.offset),
                      "the key '" + Text(member.key) + "' appears twice in one object"};
    }
    last_owners_[member.key] = index;
  }
}

}  // namespace tf_plugin
