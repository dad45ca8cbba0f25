#include "compiler/ir/text_scanner.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <utility>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool InWord(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }
bool InNumber(unsigned char letter) {
  return InWord(letter) || letter == '.' || letter == '-' || letter == '+';
}

}  // namespace

bool IsTextKeyword(std::string_view word) {
  constexpr auto kKeywords =
      std::to_array<std::string_view>({"_", "after", "as", "graph", "named", "return"});
  return std::ranges::count(kKeywords, word) > 0 || rt2::DataTypeNamed(word).has_value();
}

std::string QuotedText(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    const auto code = static_cast<unsigned char>(letter);
    quoted += code < ' ' ? rt2::Text("\\x{:02x}", code) : std::string(1, letter);
  }
  return quoted + '"';
}

std::string NameText(std::string_view name) {
  const bool plain = !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
                     std::ranges::all_of(name, InWord) && !IsTextKeyword(name);
  return plain ? std::string(name) : QuotedText(name);
}

TextScanner::TextScanner(std::string_view text, std::string source)
    : text_(text), source_(std::move(source)) {
  if (text_.find('\0') != std::string_view::npos) Fail("it is not UTF-8 text; save it as that");
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
  Advance();
}

bool TextScanner::AtName() const {
  return kind_ == Kind::kString || (kind_ == Kind::kWord && !IsTextKeyword(token_));
}

std::string TextScanner::Take() {
  std::string taken = std::move(token_);
  Advance();
  return taken;
}

std::string TextScanner::TakeName() {
  if (!AtName()) FailExpecting("a name");
  return Take();
}

bool TextScanner::Accept(std::string_view bare) {
  if (!At(bare)) return false;
  Advance();
  return true;
}

void TextScanner::Expect(std::string_view bare) {
  if (!Accept(bare)) FailExpecting(rt2::Text("'{}'", bare));
}

void TextScanner::Fail(std::string_view problem) const {
  const std::string_view before = text_.substr(0, start_);
  throw rt2::Error(rt2::Code::kCorruptModel, "line {}, column {} of {}: {}",
                   std::ranges::count(before, '\n') + 1, start_ - before.rfind('\n'), source_,
                   problem);
}

void TextScanner::FailExpecting(std::string_view wanted) const {
  Fail(rt2::Text("expected {}, found {}", wanted,
                 kind_ == Kind::kEnd ? "the end" : "'" + token_ + "'"));
}

void TextScanner::SkipBlanks() {
  while (true) {
    next_ = std::min(text_.find_first_not_of(" \t\r\n", next_), text_.size());
    if (!text_.substr(next_).starts_with('#')) return;
    next_ = text_.find_first_of("\r\n", next_);
  }
}

void TextScanner::ScanString() {
  kind_ = Kind::kString;
  const char quote = text_[next_];
  for (++next_; next_ < text_.size() && text_[next_] != quote; ++next_) {
    if (text_.substr(next_).starts_with("\\x")) {
      const std::string_view digits = text_.substr(next_ + 2, 2);
      uint8_t code = 0;
      if (std::from_chars(digits.begin(), digits.end(), code, 16).ptr != digits.begin() + 2) {
        Fail("\\x needs two hexadecimal digits");
      }
      token_ += static_cast<char>(code);
      next_ += 3;
    } else {
      if (text_[next_] == '\\' && next_ + 1 < text_.size()) ++next_;
      token_ += text_[next_];
    }
  }
  if (next_++ >= text_.size()) Fail("this string is not closed");
}

void TextScanner::Advance() {
  SkipBlanks();
  start_ = next_;
  token_.clear();
  if (next_ == text_.size()) {
    kind_ = Kind::kEnd;
    return;
  }
  const auto first = static_cast<unsigned char>(text_[next_]);
  if (first == '"' || first == '\'') return ScanString();
  const bool is_word = InWord(first) && std::isdigit(first) == 0;
  kind_ = is_word ? Kind::kWord : InNumber(first) ? Kind::kNumber : Kind::kPunctuation;
  ++next_;
  // So that a message can show a character that is not ASCII, such as a full-width colon.
  const auto beyond_ascii = [](unsigned char letter) { return letter > 0x7F; };
  while (beyond_ascii(first) && next_ < text_.size() && beyond_ascii(text_[next_])) ++next_;
  const auto continues = is_word ? InWord : InNumber;
  while (kind_ != Kind::kPunctuation && next_ < text_.size() && continues(text_[next_])) ++next_;
  token_ = text_.substr(start_, next_ - start_);
}

}  // namespace ge
