// What a callback read. Its answers hold wherever all of that looks the same.
#pragma once

#include <compare>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "cache/base/digest.h"

namespace cache {

// One thing that was read, and a digest of the answer that DependencyChecker::Probe gave for it.
struct Dependency {
  enum class Kind : uint8_t {
    kContent,           // A file's bytes; of anything else, its type.
    kStatus,            // The field `detail` of stat: "type", "st_size" and so on, or "" for all.
    kLinkStatus,        // The same for lstat.
    kAccess,            // Whether access allows the mode `detail`.
    kLinkTarget,        // What readlink gives.
    kRealPath,          // Where the path leads, relative to itself.
    kListing,           // A folder's names that end in `detail`, with their types.
    kModules,           // Those of its names that could provide the module `detail`, each with '/'.
    kLocation,          // The absolute path.
    kEnvironment,       // The value of the variable `name`.
    kEnvironmentNames,  // The names of all variables.
    kTerminal,          // Whether the descriptor `name`, one digit, is a terminal.
  };
  static constexpr Kind kLastKind = Kind::kTerminal;
  static constexpr std::string_view kAbsent = "absent";  // Any kind's answer for what is not there.

  bool is_about_path() const { return kind <= Kind::kLocation; }
  // Salted with the name, so that one table of guesses does not serve all secrets.
  Digest Fingerprint(std::string_view answer) const {
    return Hasher().Add(name).Add(answer).Finish();
  }
  auto operator<=>(const Dependency&) const = default;

  Kind kind;
  // The folder that a path in `name` starts from, by a label that is the same on every machine.
  // Empty for an absolute path.
  std::string anchor;
  std::string name;
  std::string detail;
  Digest seen;
};

// It may hold one dependency with two answers, and then holds nowhere.
using Manifest = std::set<Dependency>;

}  // namespace cache
