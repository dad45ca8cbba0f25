#include "compiler/caching/summary.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using Result = CacheOutcome::Result;
using rt2::Text;

size_t Count(const std::vector<CacheOutcome>& outcomes, Result result) {
  return std::ranges::count(outcomes, result, &CacheOutcome::result);
}

std::string Part(const std::vector<CacheOutcome>& outcomes, Result result, const char* one,
                 const char* many) {
  const size_t count = Count(outcomes, result);
  const auto first = std::ranges::find(outcomes, result, &CacheOutcome::result);
  const bool has_reason = count > 0 && !first->reason.empty();
  return Text("{} {}{}", count, count == 1 ? one : many,
              has_reason ? Text(" ({})", first->reason) : "");
}

}  // namespace

cache::Counters CountersOf(const std::vector<CacheOutcome>& outcomes) {
  double seconds = 0;
  for (const CacheOutcome& outcome : outcomes) seconds += outcome.saved_seconds;
  const size_t hits = Count(outcomes, Result::kHit);
  // An entry may claim any time.
  return {hits, outcomes.size() - hits,
          static_cast<uint64_t>(seconds > 0 ? std::min(seconds, 1e9) * 1e6 : 0)};
}

std::string SummaryLine(const std::vector<CacheOutcome>& outcomes) {
  std::string line = Text("Cache: {}, {}", Part(outcomes, Result::kHit, "hit", "hits"),
                          Part(outcomes, Result::kMiss, "miss", "misses"));
  if (Count(outcomes, Result::kUncacheable) > 0) {
    line += ", " + Part(outcomes, Result::kUncacheable, "uncacheable", "uncacheable");
  }
  return line + Text(", {:.2f} s saved.",
                     static_cast<double>(CountersOf(outcomes).saved_microseconds) / 1e6);
}

std::vector<CacheOutcome> Merged(const std::vector<CacheOutcome>& outcomes) {
  std::vector<CacheOutcome> merged;
  std::map<std::tuple<std::string_view, bool, Result>, size_t> places;
  for (const CacheOutcome& outcome : outcomes) {
    const auto [place, is_new] =
        places.try_emplace({outcome.subject, outcome.is_pass, outcome.result}, merged.size());
    if (is_new) {
      merged.push_back(outcome);
    } else {
      merged[place->second].saved_seconds += outcome.saved_seconds;
    }
  }
  return merged;
}

}  // namespace ge
