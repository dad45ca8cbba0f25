// What the tiers store: bytes under a name.
#pragma once

#include <compare>
#include <string>

#include "cache/base/digest.h"

namespace cache {

enum class ItemKind : char {
  kRecord = 'r',  // The entries of one key.
  kBlob = 'b',    // A large answer, named by the digest of its bytes.
  kNote = 'n',    // What this machine saw last, to explain a miss. It is never shared.
};

struct Name {
  ItemKind kind;
  Digest digest;
  auto operator<=>(const Name&) const = default;
  std::string_view view() const { return {reinterpret_cast<const char*>(this), sizeof(Name)}; }
};

struct Item {
  Name name;
  std::string bytes;
};

}  // namespace cache
