#include "cache/manifest/manifest.h"

#include <algorithm>
#include <array>

namespace cache {

std::optional<Dependency::Kind> Dependency::KindNamed(std::string_view name) {
  constexpr std::array<std::string_view, static_cast<size_t>(kLastKind) + 1> kNames = {
      "content", "status",  "link_status", "access",      "link_target",       "real_path",
      "listing", "modules", "location",    "environment", "environment_names", "setting"};
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Kind>(found - kNames.begin());
}

Digest Dependency::Fingerprint(std::string_view answer) const {
  return Hasher().Add(name).Add(answer).Finish();
}

}  // namespace cache
