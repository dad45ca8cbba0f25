#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ge {

// Whether a name needs quotes, because bare it would mean something else.
bool IsTextKeyword(std::string_view word);

// Splits the text form of graphs into tokens. Copy it to look further ahead.
class TextScanner {
 public:
  enum class Kind : uint8_t { kWord, kNumber, kString, kPunctuation, kEnd };

  explicit TextScanner(std::string_view text);

  Kind kind() const { return kind_; }
  const std::string& token() const { return token_; }  // A string is already unescaped.
  bool At(std::string_view bare) const { return kind_ != Kind::kString && token_ == bare; }
  bool AtName() const;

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
  size_t start_ = 0;
  size_t next_ = 0;
  Kind kind_ = Kind::kEnd;
  std::string token_;
};

}  // namespace ge
