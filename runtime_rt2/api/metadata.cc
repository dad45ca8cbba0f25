#include "runtime_rt2/api/metadata.h"

#include "runtime_rt2/base/printable.h"
#include "runtime_rt2/base/text.h"

namespace rt2 {
namespace {

std::string Abridged(std::string_view text) {
  constexpr size_t kMaxShown = 200;
  if (text.size() <= kMaxShown) return Printable(text);
  // A character has at most three bytes after its first.
  size_t cut = kMaxShown;
  while (cut > kMaxShown - 3 && (static_cast<uint8_t>(text[cut]) & 0xC0U) == 0x80) --cut;
  return Text("{}... ({} bytes)", Printable(text.substr(0, cut)), text.size());
}

}  // namespace

std::vector<std::pair<std::string, std::string>> Metadata::Entries() const {
  std::vector<std::pair<std::string, std::string>> entries;
  for (const auto& [name, text] : kMetadataTexts) {
    if (!(this->*text).empty()) entries.emplace_back(name, this->*text);
  }
  if (version != 0) entries.emplace_back("version", std::to_string(version));
  for (const auto& [key, value] : custom) entries.emplace_back("custom." + key, value);
  return entries;
}

std::string MetadataLine(std::string_view name, std::string_view value) {
  return Text("{}: {}", Abridged(name), Abridged(value));
}

}  // namespace rt2
