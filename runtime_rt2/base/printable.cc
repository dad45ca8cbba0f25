#include "runtime_rt2/base/printable.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <utility>

#include "runtime_rt2/base/text.h"

namespace rt2 {
namespace {

struct Character {
  std::string_view bytes;
  std::optional<uint32_t> code;  // None for a byte that starts no character.
};

std::optional<uint32_t> Decode(std::string_view bytes) {
  constexpr std::array<uint32_t, 5> kLeastByLength = {0, 0, 0x80, 0x800, 0x10000};
  uint32_t code = static_cast<uint8_t>(bytes[0]) & (0x7FU >> bytes.size());
  for (const uint8_t byte : bytes.substr(1)) {
    if (std::countl_one(byte) != 1) return std::nullopt;
    code = (code << 6U) | (byte & 0x3FU);
  }
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeastByLength.at(bytes.size()) || code > 0x10FFFF || surrogate) return std::nullopt;
  return code;
}

Character TakeCharacter(std::string_view& text) {
  const auto first = static_cast<uint8_t>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(first));
  Character character = {text.substr(0, 1), std::nullopt};
  if (length == 0) {
    character.code = first;
  } else if (length >= 2 && length <= std::min<size_t>(4, text.size())) {
    character.code = Decode(text.substr(0, length));
    if (character.code) character.bytes = text.substr(0, length);
  }
  text.remove_prefix(character.bytes.size());
  return character;
}

// Controls; no-break, zero-width and wide spaces; marks of direction; the byte order mark.
bool IsHidden(uint32_t code) {
  constexpr auto kRanges = std::to_array<std::pair<uint32_t, uint32_t>>({{0, 0x1F},
                                                                         {0x7F, 0xA0},
                                                                         {0x200B, 0x200F},
                                                                         {0x2028, 0x202F},
                                                                         {0x2060, 0x2069},
                                                                         {0x3000, 0x3000},
                                                                         {0xFEFF, 0xFEFF}});
  return std::ranges::any_of(
      kRanges, [code](const auto& range) { return code >= range.first && code <= range.second; });
}

}  // namespace

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    if (!TakeCharacter(text).code) return false;
  }
  return true;
}

std::string Printable(std::string_view text, std::string_view kept) {
  std::string shown;
  while (!text.empty()) {
    const auto [bytes, code] = TakeCharacter(text);
    if (code && (!IsHidden(*code) || kept.find(bytes) != std::string_view::npos)) {
      shown += bytes;
    } else if (code && bytes.size() > 1) {
      shown += Text("\\u{:04x}", *code);
    } else {
      shown += Text("\\x{:02x}", static_cast<uint8_t>(bytes[0]));
    }
  }
  return shown;
}

std::string JsonString(std::string_view text) {
  constexpr uint32_t kReplacement = 0xFFFD;
  std::string quoted = "\"";
  while (!text.empty()) {
    const auto [bytes, code] = TakeCharacter(text);
    const bool plain = code && !IsHidden(*code) && bytes != "\"" && bytes != "\\";
    quoted += plain ? std::string(bytes) : Text("\\u{:04x}", code.value_or(kReplacement));
  }
  return quoted + '"';
}

}  // namespace rt2
