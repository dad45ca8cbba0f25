#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ge {

// Whether a name needs quotes, because bare it would mean something else.
bool IsTextKeyword(std::string_view word);

// These two give a token that the scanner reads back: in quotes always, or only where needed.
std::string QuotedText(std::string_view text);
std::string NameText(std::string_view name);

// Splits the text form of graphs, or protobuf text, into tokens. Copy it to look further ahead.
class TextScanner {
 public:
  enum class Kind : uint8_t { kWord, kNumber, kString, kPunctuation, kEnd };

  // `source` is what errors call the text.
  TextScanner(std::string_view text, std::string source);

  Kind kind() const { return kind_; }
  const std::string& token() const { return token_; }  // A string is already unescaped.
  bool At(std::string_view bare) const { return kind_ != Kind::kString && token_ == bare; }
  bool AtName() const;
  template <class Number>
  std::optional<Number> AsNumber() const {
    Number number = 0;
    const char* end = token_.data() + token_.size();
    const auto [stop, problem] = std::from_chars(token_.data(), end, number);
    const bool whole = problem == std::errc() && stop == end && kind_ != Kind::kString;
    return whole ? std::optional(number) : std::nullopt;
  }

  std::string Take();
  std::string TakeName();
  bool Accept(std::string_view bare);
  void Expect(std::string_view bare);

  [[noreturn]] void Fail(std::string_view problem) const;
  [[noreturn]] void FailExpecting(std::string_view wanted) const;

 private:
  void Advance();
  void SkipBlanks();
  void ScanString();

  std::string_view text_;
  std::string source_;
  size_t start_ = 0;
  size_t next_ = 0;
  Kind kind_ = Kind::kEnd;
  std::string token_;
};

}  // namespace ge
