// Mutations that keep text parsable, so that its values reach what lies behind the parser.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace fuzz {

// A small one, or one at the edge of a type or a limit.
inline int64_t SomeNumber(std::minstd_rand& random) {
  constexpr auto kEdges = std::to_array<int64_t>(
      {17, 65, 1 << 16, INT32_MAX, INT32_MIN, 1LL << 32, 1LL << 48, INT64_MAX, INT64_MIN});
  return random() % 3 == 0 ? kEdges.at(random() % kEdges.size())
                           : static_cast<int64_t>(random() % 16) - 3;
}

inline std::string_view SomeWord(std::string_view text, std::minstd_rand& random) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  const auto* begin = std::find_if(text.begin() + random() % text.size(), text.end(), in_word);
  while (begin != text.begin() && in_word(begin[-1])) --begin;
  return {begin, std::find_if_not(begin, text.end(), in_word)};
}

// By turns libFuzzer's own, and another number or word in the place of one. The first letter, which
// says what the input is, stays.
inline size_t MutateText(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (size < 2) return LLVMFuzzerMutate(data, size, most);
  if (random() % 2 == 0) return 1 + LLVMFuzzerMutate(data + 1, size - 1, most - 1);
  char* const start = reinterpret_cast<char*>(data + 1);
  const std::string_view text(start, size - 1), word = SomeWord(text, random);
  const bool is_number = word.find_first_of("-0123456789") == 0;
  const std::string other =
      is_number ? std::to_string(SomeNumber(random)) : std::string(SomeWord(text, random));
  return 1 +
         std::string(text).replace(word.data() - start, word.size(), other).copy(start, most - 1);
}

}  // namespace fuzz
