// What the cache tells the user about a build.
#pragma once

#include <string>
#include <vector>

#include "cache/local/usage.h"
#include "compiler/report/cache_outcome.h"

namespace ge {

cache::Counters CountersOf(const std::vector<CacheOutcome>& outcomes);
// "Cache: 0 hits, 3 misses ('helper.py' changed), 0.00 s saved."
std::string SummaryLine(const std::vector<CacheOutcome>& outcomes);
// For the report: outcomes that differ only in the time saved become one.
std::vector<CacheOutcome> Merged(const std::vector<CacheOutcome>& outcomes);

}  // namespace ge
