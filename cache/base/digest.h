#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cache {

class Descriptor;

// A SHA-256 value.
struct Digest {
  static constexpr size_t kSize = 32;

  static Digest FromBytes(std::string_view bytes);  // Throws unless there are kSize.
  std::string_view view() const { return {bytes.data(), bytes.size()}; }
  std::string Hex() const;
  auto operator<=>(const Digest&) const = default;

  std::array<char, kSize> bytes = {};
};

Digest Sha256(std::string_view bytes);
std::optional<Digest> Sha256OfFile(const Descriptor& file);  // Nothing if reading fails.

// XXH3: several times as fast as SHA-256, and proof against accidents only.
using Checksum = std::array<char, 16>;
Checksum ChecksumOf(std::string_view bytes, std::string_view context = {});

// Digests a list of fields. Each carries its length, so different lists never give the same bytes.
class Hasher {
 public:
  Hasher& Add(std::string_view field);
  Hasher& Add(uint64_t number);
  Hasher& Add(const Digest& digest) { return Add(digest.view()); }
  Digest Finish() const { return Sha256(fields_); }

 private:
  std::string fields_;
};

}  // namespace cache
