#include "cc/core/trees/brackets.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <optional>
#include <utility>

#include "cc/core/trees/asides.h"

namespace tf_plugin {
namespace {

constexpr size_t kEnd = std::string_view::npos;

// Advice is conditional, because the other formats would also accept a damaged treebank.
constexpr char kIfLists[] =
    ". If nodes are meant to hold several words, pass format=\"brackets\", or format=\"sexp\" if "
    "the text also has quoted strings";
constexpr char kIfSExpressions[] = ". If the text is meant as s-expressions, pass format=\"sexp\"";
constexpr char kIfTitle[] = ". If the line is a title or a note, start it with \"# \"";
constexpr char kHidesTree[] =
    "this text would be skipped, but it seems to hold a tree. Remove what comes before the tree to "
    "read it, or put the text between /* and */ to skip it";
constexpr char kClosesNothing[] = "this ')' closes nothing";

// A method that returns bool returns false to stop: on an error, or where the text runs out.
//
// Some treebanks have brackets in their words, as in (SYM \() or (SYM )), and in others the same
// characters are structure. So a tree is first read strictly, with every bracket as structure. If
// it has such a place and that reading fails, it is read again loosely.
class Parser {
 public:
  Parser(std::string_view text, Dialect dialect, bool final, ParsedTrees& out)
      : text_(text), dialect_(dialect), final_(final), out_(out), table_(out.symbols) {}

  void Run() {
    do {
      while (SkipBlanks() && Next()) {
      }
    } while (TryLoosely());
    if (doubt_ && !final_) Rewind();
    for (auto* column : Columns()) column->resize(tree_start_);
    // Where both readings fail, the one that got further has found the real fault.
    if (!out_.error.empty() && loose_ &&
        (out_.error_offset < strict_offset_ || out_.error == kClosesNothing)) {
      Fail(strict_offset_, strict_error_);
    }
  }

 private:
  struct Open {
    size_t node, offset;
    int64_t children;
  };

  // The start of a tree whose strict reading may yet fail.
  struct Doubt {
    size_t offset, nodes, trees;
  };

  std::array<std::vector<int32_t>*, 4> Columns() {
    return {&out_.parents, &out_.labels, &out_.tokens, &out_.edges};
  }

  // Called where a bracket could be part of a word. Returns whether it is.
  bool BracketIsText() {
    if (!loose_ && !doubt_) doubt_ = {open_.front().offset, tree_start_, out_.sizes.size()};
    return loose_;
  }

  void Rewind() {
    at_ = out_.consumed = doubt_->offset;
    tree_start_ = doubt_->nodes;
    for (auto* column : Columns()) column->resize(tree_start_);
    out_.sizes.resize(doubt_->trees);
    out_.starts.resize(doubt_->trees);
    open_.clear();
    doubt_.reset();
  }

  bool TryLoosely() {
    if (out_.error.empty() || !doubt_) return false;
    strict_error_ = std::exchange(out_.error, "");
    strict_offset_ = std::exchange(out_.error_offset, 0);
    // No text is read more than twice.
    loose_until_ = at_;
    Rewind();
    return true;
  }

  bool Next() {
    if (open_.empty()) out_.consumed = at_;
    if (at_ == text_.size()) {
      return !open_.empty() && RanOut(open_.back().offset, "this '(' is never closed");
    }
    const char c = text_[at_];
    if (open_.empty() && c != ')') {
      // What is left of a tree that closed too early would be indented, or on the same line.
      if (at_ > 0 && text_[at_ - 1] == '\n') doubt_.reset();
      loose_ = at_ < loose_until_;
      if (c != '(') return Outside();
    }
    if (c == '(' || c == ')') {
      if (AtBareBracket() && BracketIsText()) return BareBracket();
      return c == '(' ? OpenNode() : CloseNode();
    }
    if (dialect_ == Dialect::kPennTreebank) return TreebankWord();
    return dialect_ == Dialect::kTreeSitter ? TreeSitterWord() : Atom();
  }

  bool Outside() {
    const bool atoms = dialect_ == Dialect::kSExpression, sitter = dialect_ == Dialect::kTreeSitter;
    const bool after_space = at_ > 0 && IsSpace(text_[at_ - 1]);
    const size_t length = AsideLength(text_.substr(at_), {starts_line_, after_space, atoms});
    if (length != 0 && length != kEnd && !(sitter && starts_line_ && AtTimingLine())) {
      if (HidesTree(text_.substr(at_, length), starts_line_)) return Fail(at_, kHidesTree);
      at_ += length;
      return true;
    }
    if (sitter && AtTimingLine()) {
      at_ = LineEnd();
      return true;
    }
    if (length == kEnd) return RanOut(at_, "this comment is never closed");
    if (atoms && !AtTitle()) return Atom();
    return Fail(at_, std::string("this text is outside any bracket") +
                         (sitter ? ", and is not a timing line" : "") +
                         (starts_line_ ? kIfTitle : ""));
  }

  // As in "a.js<tab>Parse: 0.14 ms", where the file's name may look like an aside.
  bool AtTimingLine() {
    if (at_ < not_timing_until_) return false;
    const std::string_view line = text_.substr(at_, LineEnd() - at_);
    const size_t tab = line.find('\t'), unit = line.find(" ms", tab);
    // The only bracket after the time is around the first error.
    if (unit != kEnd && IsDigit(line[unit - 1]) && line.find('(', tab) > unit &&
        !HidesTree(line.substr(0, tab), true)) {
      return true;
    }
    not_timing_until_ = at_ + line.size();
    return false;
  }

  // Whether a line starts with two bare words, in a text that also has lists.
  bool AtTitle() {
    if (!starts_line_ || !may_have_lists_) return false;
    const size_t next = text_.find_first_not_of(" \t", text_.find_first_of(" \t\n\r()\";", at_));
    return next != kEnd && std::string_view("\n\r()\";").find(text_[next]) == kEnd &&
           text_.substr(next, 2) != "#|";
  }

  // Whether this is the word of (SYM () or (SYM )).
  bool AtBareBracket() const {
    return dialect_ == Dialect::kPennTreebank && labelled_ && !open_.empty() &&
           text_[at_ - 1] == ' ' && text_.substr(at_ + 1, 1) == ")" && open_.back().children == 0 &&
           out_.tokens[open_.back().node] == 0;
  }

  bool BareBracket() {
    out_.tokens[open_.back().node] = table_.Intern(text_.substr(at_, 1), at_);
    ++at_;
    return true;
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

  bool AtLoneSemicolon() const { return !open_.empty() && text_[at_ - 1] == '(' && At(";)"); }

  bool SkipBlanks() {
    while (true) {
      for (; at_ < text_.size() && IsSpace(text_[at_]); ++at_) starts_line_ |= text_[at_] == '\n';
      if (dialect_ != Dialect::kSExpression) return true;
      if (At(";") && !AtLoneSemicolon()) {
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
    out_.edges.push_back(std::exchange(edge_, 0));
    if (!open_.empty()) ++open_.back().children;
    return true;
  }

  void EndTree() {
    out_.sizes.push_back(out_.parents.size() - tree_start_);
    out_.starts.push_back(out_.consumed);
    tree_start_ = out_.parents.size();
    out_.consumed = at_;
    starts_line_ = false;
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
    if (open_.empty()) return Fail(at_, kClosesNothing);
    const Open closed = open_.back();
    if (dialect_ != Dialect::kSExpression && !HasLabel()) {
      return Fail(closed.offset, std::string("these brackets are empty") + kIfSExpressions);
    }
    ++at_;
    edge_ = 0;
    open_.pop_back();
    if (!open_.empty()) return true;
    if (dialect_ == Dialect::kPennTreebank && closed.children == 1 && !out_.labels[closed.node]) {
      for (auto* column : Columns()) column->erase(column->begin() + tree_start_);
      for (size_t node = tree_start_; node < out_.parents.size(); ++node) --out_.parents[node];
    }
    EndTree();
    return true;
  }

  static std::string NotTreebank(const std::string& cause) { return cause + kIfLists; }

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

  // A word in which only brackets can be escaped. The result lasts until the next call.
  std::string_view PlainWord() {
    std::string_view part = Word();
    if (!EndsInEscape(part)) return part;
    unescaped_.clear();
    do {
      unescaped_.append(part.substr(0, part.size() - (part.back() == '\\'))) += text_[at_++];
      part = Word();
    } while (EndsInEscape(part));
    return unescaped_.append(part);
  }

  bool EndsInEscape(std::string_view word) {
    // German treebanks have the tag "$(".
    if (word == "$") return !HasLabel() && At("( ");
    if (word.empty() || word.back() != '\\' || !(At("(") || At(")"))) return false;
    const size_t backslashes = word.size() - (word.find_last_not_of('\\') + 1);
    return backslashes % 2 == 1 && BracketIsText();
  }

  bool SetLabel(int32_t symbol) {
    out_.labels[open_.back().node] = symbol;
    return labelled_ = true;
  }

  bool TreebankWord() {
    const size_t start = at_;
    const int32_t symbol = table_.Intern(PlainWord(), start);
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
    std::string_view word;
    if (dialect_ == Dialect::kPlainLists) {
      word = PlainWord();
    } else if (At("\"")) {
      if (!Unquote(quoted)) return false;
      word = quoted;
    } else if (AtLoneSemicolon()) {
      word = text_.substr(at_++, 1);
    } else {
      word = Word([](char c) { return c == '"' || c == ';'; });
    }
    const int32_t symbol = table_.Intern(word, start);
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
    if (!quoted && word.back() == ':') {
      edge_ = table_.Intern(word.substr(0, word.size() - 1), start);
      return true;
    }
    const size_t node = open_.back().node;
    const std::string& label = out_.symbols[out_.labels[node]].text;
    if (out_.tokens[node] != 0 || (label != "MISSING" && label != "UNEXPECTED")) {
      return Fail(start, std::string("expected a node, a 'field:' or a range") + kIfSExpressions);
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
  int32_t edge_ = 0;  // For the next node.
  bool starts_line_ = true;
  size_t not_timing_until_ = 0;
  const bool may_have_lists_ = !final_ || text_.find('(') != kEnd;

  std::optional<Doubt> doubt_;
  bool loose_ = false;  // For this tree.
  size_t loose_until_ = 0, strict_offset_ = 0;
  std::string strict_error_, unescaped_;
};

}  // namespace

Dialect DialectNamed(std::string_view format) {
  if (format == "ptb") return Dialect::kPennTreebank;
  if (format == "brackets") return Dialect::kPlainLists;
  return format == "sexp" ? Dialect::kSExpression : Dialect::kTreeSitter;
}

ParsedTrees ParseBrackets(std::string_view text, Dialect dialect, bool final) {
  ParsedTrees parsed;
  Parser(text, dialect, final, parsed).Run();
  return parsed;
}

}  // namespace tf_plugin
