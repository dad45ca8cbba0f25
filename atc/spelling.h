#pragma once

#include <map>
#include <string>
#include <vector>

namespace atc {

// Each flag's name, without dashes, and whether it needs a value.
using FlagNames = std::map<std::string, bool>;

// GE's atc also takes one leading dash, hyphens for underscores, and a unique prefix. This gives
// each flag its full spelling, and drops those with an empty value. Throws Error(kInvalidArgument)
// for one that is unknown or ambiguous.
std::vector<std::string> SpellFlagsOut(const std::vector<std::string>& arguments,
                                       const FlagNames& flags);

}  // namespace atc
