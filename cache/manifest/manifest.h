// What a callback read. Its answers hold wherever all of that looks the same.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "cache/digest.h"

namespace cache {

// One question about the machine, and a digest of its answer. python/ge/_tracking reports answers
// as text, and Surroundings must spell them alike; a disagreement costs a miss.
struct Dependency {
  enum class Kind : uint8_t {
    kContent,           // A file's SHA-256 in hex.
    kStatus,            // The field `detail` of stat, in decimal; "type" is S_IFMT of the mode.
    kLinkStatus,        // The same for lstat.
    kAccess,            // "1" or "0": whether access allows the mode `detail`.
    kLinkTarget,        // What readlink gives.
    kRealPath,          // Where the path leads, relative to itself.
    kListing,           // A folder's sorted names that end in `detail`, each followed by '/'.
    kModules,           // Those of its names that could provide the module `detail`.
    kLocation,          // The absolute path.
    kEnvironment,       // '=' and the value of the variable `name`.
    kEnvironmentNames,  // The sorted names of all variables, each followed by '='.
    kSetting,           // '=' and the value that the compiler gives the setting `name`.
  };
  static constexpr Kind kLastKind = Kind::kSetting;
  static constexpr std::string_view kAbsent = "absent";  // Any kind's answer for what is not there.

  static std::optional<Kind> KindNamed(std::string_view name);  // "content", "link_status", ...
  // Salted with the name, so that one table of guesses does not serve all secrets.
  Digest Fingerprint(std::string_view answer) const;
  auto operator<=>(const Dependency&) const = default;

  Kind kind;
  // The folder that a path in `name` starts from, by a label that is the same on every machine.
  // Empty for an absolute path.
  std::string anchor;
  std::string name;
  std::string detail;
  Digest seen;
};

// It may hold one question with two answers, and then holds nowhere.
using Manifest = std::set<Dependency>;

}  // namespace cache
