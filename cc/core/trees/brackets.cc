#include "cc/core/trees/brackets.h"

#include <algorithm>
#include <cctype>
#include <limits>

namespace tf_plugin {
namespace {

constexpr size_t kEnd = std::string_view::npos;

// ASCII only: a no-break space is part of a word.
bool IsSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// Gives each distinct text one number, by open addressing.
class SymbolTable {
 public:
  explicit SymbolTable(std::vector<Symbol>& symbols) : symbols_(symbols), slots_(256) {
    symbols_.push_back({"", 0});
  }

  int32_t Intern(std::string_view text, size_t offset) {
    if (text.empty()) return 0;
    if (2 * symbols_.size() > slots_.size()) {
      slots_.assign(4 * slots_.size(), 0);
      for (size_t i = 1; i < symbols_.size(); ++i) Find(symbols_[i].text) = i;
    }
    int32_t& slot = Find(text);
    if (slot == 0) {
      slot = symbols_.size();
      symbols_.push_back({std::string(text), offset});
    }
    return slot;
  }

 private:
  int32_t& Find(std::string_view text) {
    for (size_t i = std::hash<std::string_view>()(text);; ++i) {
      int32_t& slot = slots_[i & (slots_.size() - 1)];
      if (slot == 0 || symbols_[slot].text == text) return slot;
    }
  }

  std::vector<Symbol>& symbols_;
  std::vector<int32_t> slots_;
};

// A method that returns bool returns false to stop: on an error, or where the text runs out.
class Parser {
 public:
  Parser(std::string_view text, Dialect dialect, bool final, ParsedTrees& out)
      : text_(text), dialect_(dialect), final_(final), out_(out), table_(out.symbols) {}

  void Run() {
    while (SkipBlanks() && Next()) {
    }
    for (auto* column : {&out_.parents, &out_.labels, &out_.tokens}) column->resize(tree_start_);
  }

 private:
  struct Open {
    size_t node, offset;
    int64_t children;
  };

  bool Next() {
    if (open_.empty()) out_.consumed = at_;
    if (at_ == text_.size()) {
      return !open_.empty() && RanOut(open_.back().offset, "this '(' is never closed");
    }
    if (text_[at_] == '(') return OpenNode();
    if (text_[at_] == ')') return CloseNode();
    if (dialect_ == Dialect::kPennTreebank) return TreebankWord();
    return dialect_ == Dialect::kSExpression ? Atom() : TreeSitterWord();
  }

  bool Fail(size_t offset, std::string message) {
    out_.error = std::move(message);
    out_.error_offset = offset;
    return false;
  }

  bool RanOut(size_t offset, const char* message) { return final_ && Fail(offset, message); }
  bool At(std::string_view prefix) const { return text_.substr(at_, prefix.size()) == prefix; }
  size_t LineEnd() const { return std::min(text_.find('\n', at_), text_.size()); }
  bool HasLabel() const { return labelled_ || open_.back().children > 0; }

  bool SkipBlanks() {
    while (true) {
      while (at_ < text_.size() && IsSpace(text_[at_])) ++at_;
      if (dialect_ != Dialect::kSExpression) return true;
      if (At(";")) {
        at_ = LineEnd();
      } else if (At("#|")) {
        const size_t start = at_;
        int64_t depth = 0;
        do {
          if (at_ == text_.size()) return RanOut(start, "this comment is never closed");
          const int change = At("#|") - At("|#");
          depth += change;
          at_ += change == 0 ? 1 : 2;
        } while (depth > 0);
      } else {
        return !At("#;") || Fail(at_, "'#;' comments are not supported");
      }
    }
  }

  bool AddNode(int32_t token) {
    if (out_.parents.size() >= std::numeric_limits<int32_t>::max() / 4) {
      return Fail(at_, "too many nodes: the limit is 2^29 for one tree or line");
    }
    out_.parents.push_back(open_.empty() ? -1 : open_.back().node - tree_start_);
    out_.labels.push_back(0);
    out_.tokens.push_back(token);
    if (!open_.empty()) ++open_.back().children;
    return true;
  }

  void EndTree() {
    out_.sizes.push_back(out_.parents.size() - tree_start_);
    tree_start_ = out_.parents.size();
    out_.consumed = at_;
  }

  bool OpenNode() {
    const bool treebank = dialect_ == Dialect::kPennTreebank;
    if (treebank && !open_.empty() && out_.tokens[open_.back().node] != 0) {
      return Fail(at_, NotTreebank("a bracket follows a word in the same node"));
    }
    if (dialect_ == Dialect::kTreeSitter && !open_.empty() && !HasLabel()) {
      return Fail(open_.back().offset, "this node has no type");
    }
    if (!AddNode(0)) return false;
    open_.push_back({out_.parents.size() - 1, at_++, 0});
    labelled_ = false;
    return true;
  }

  bool CloseNode() {
    if (open_.empty()) return Fail(at_, "this ')' closes nothing");
    const Open closed = open_.back();
    if (dialect_ != Dialect::kSExpression && !HasLabel()) {
      return Fail(closed.offset, NotTreebank("these brackets are empty"));
    }
    ++at_;
    open_.pop_back();
    if (!open_.empty()) return true;
    if (dialect_ == Dialect::kPennTreebank && closed.children == 1 && !out_.labels[closed.node]) {
      for (auto* column : {&out_.parents, &out_.labels, &out_.tokens}) {
        column->erase(column->begin() + tree_start_);
      }
      for (size_t node = tree_start_; node < out_.parents.size(); ++node) --out_.parents[node];
    }
    EndTree();
    return true;
  }

  static std::string NotTreebank(const std::string& cause) {
    return cause + ". For general s-expressions, pass format=\"sexp\"";
  }

  template <class Ends>
  std::string_view Word(const Ends& ends) {
    const size_t start = at_;
    for (; at_ < text_.size(); ++at_) {
      const char c = text_[at_];
      if (IsSpace(c) || c == '(' || c == ')' || ends(c)) break;
    }
    return text_.substr(start, at_ - start);
  }

  std::string_view Word() {
    return Word([](char) { return false; });
  }

  bool SetLabel(int32_t symbol) {
    out_.labels[open_.back().node] = symbol;
    return labelled_ = true;
  }

  bool TreebankWord() {
    const size_t start = at_;
    if (open_.empty()) return Fail(start, NotTreebank("this text is outside any bracket"));
    const int32_t symbol = table_.Intern(Word(), start);
    if (!HasLabel()) return SetLabel(symbol);
    int32_t& token = out_.tokens[open_.back().node];
    if (token != 0) return Fail(start, NotTreebank("this is a second word in one node"));
    if (open_.back().children > 0) {
      return Fail(start, NotTreebank("a word follows a bracket in the same node"));
    }
    token = symbol;
    return true;
  }

  bool Atom() {
    const size_t start = at_;
    std::string quoted;
    const bool is_quoted = At("\"");
    if (is_quoted && !Unquote(quoted)) return false;
    const int32_t symbol = table_.Intern(
        is_quoted ? quoted : Word([](char c) { return c == '"' || c == ';'; }), start);
    if (!open_.empty() && !HasLabel()) return SetLabel(symbol);
    if (!AddNode(symbol)) return false;
    if (open_.empty()) EndTree();
    return true;
  }

  // Reads a quoted atom with OCaml's escapes. A backslash that starts no escape stands for itself.
  bool Unquote(std::string& atom) {
    for (const size_t start = at_++; !At("\"");) {
      if (at_ == text_.size()) return RanOut(start, "this quote is never closed");
      if (const char c = text_[at_++]; c != '\\' || at_ == text_.size()) {
        atom += c;
        continue;
      }
      const std::string next(text_.substr(at_, 3));
      const auto is_hex = [](unsigned char c) { return std::isxdigit(c) != 0; };
      if (const size_t i = std::string_view("ntrb\\\"' ").find(next[0]); i != kEnd) {
        atom += "\n\t\r\b\\\"' "[i];
        ++at_;
      } else if (next[0] == '\n') {
        at_ = std::min(text_.find_first_not_of(" \t", at_ + 1), text_.size());
      } else if (next.size() == 3 && std::all_of(next.begin(), next.end(), IsDigit)) {
        if (std::stoi(next) > 255) return Fail(at_ - 1, "this escape is above 255");
        atom += static_cast<char>(std::stoi(next));
        at_ += 3;
      } else if (next.size() == 3 && next[0] == 'x' && is_hex(next[1]) && is_hex(next[2])) {
        atom += static_cast<char>(std::stoi(next.substr(1), nullptr, 16));
        at_ += 3;
      } else {
        atom += '\\';
      }
    }
    ++at_;
    return true;
  }

  bool TreeSitterWord() {
    const size_t start = at_;
    if (open_.empty()) {
      const std::string_view line = text_.substr(at_, LineEnd() - at_);
      at_ += line.size();
      return line.find(" ms", line.find('\t')) != kEnd ||
             Fail(start, "this text is outside any bracket, and is not a timing line");
    }
    if (At("[")) return SkipRange();
    const bool quoted = At("\"") || At("'");
    std::string_view word;
    if (quoted) {
      // What is quoted is not escaped, and may be the quote itself.
      size_t close = text_.find(text_[start], start + 2);
      while (close < text_.size() - 1 && !IsSpace(text_[close + 1]) && text_[close + 1] != ')') {
        close = text_.find(text_[start], close + 1);
      }
      if (close == kEnd) return RanOut(start, "this quote is never closed");
      word = text_.substr(start + 1, close - start - 1);
      at_ = close + 1;
    } else {
      word = Word();
    }
    if (!HasLabel()) return SetLabel(table_.Intern(word, start));
    if (!quoted && word.back() == ':') return true;
    const size_t node = open_.back().node;
    const std::string& label = out_.symbols[out_.labels[node]].text;
    if (out_.tokens[node] != 0 || (label != "MISSING" && label != "UNEXPECTED")) {
      return Fail(start, NotTreebank("expected a node, a 'field:' or a range"));
    }
    out_.tokens[node] = table_.Intern(word, start);
    return true;
  }

  bool SkipRange() {
    const size_t start = at_;
    for (const char expected : std::string_view("[0,0]-[0,0]")) {
      while (At(" ")) ++at_;
      const size_t before = at_;
      while (expected == '0' && at_ < text_.size() && IsDigit(text_[at_])) ++at_;
      if (expected != '0' && At({&expected, 1})) ++at_;
      if (at_ == before) return Fail(start, "expected a range, as in [0, 4] - [0, 9]");
    }
    return true;
  }

  const std::string_view text_;
  const Dialect dialect_;
  const bool final_;
  ParsedTrees& out_;
  SymbolTable table_;
  std::vector<Open> open_;
  size_t at_ = 0, tree_start_ = 0;
  // Whether the innermost open node has a label. Valid until that node has a child.
  bool labelled_ = false;
};

}  // namespace

ParsedTrees ParseBrackets(std::string_view text, Dialect dialect, bool final) {
  ParsedTrees parsed;
  Parser(text, dialect, final, parsed).Run();
  return parsed;
}

}  // namespace tf_plugin
