#include "compiler/caching/summary.h"

#include <algorithm>

#include "runtime_rt2/base/text.h"

namespace ge {

using rt2::Text;

void CacheSummary::Count(const CacheOutcome& outcome) {
  saved_seconds_ += outcome.saved_seconds;
  if (outcome.result == "hit") ++hits_;
  if (outcome.result == "miss") {
    ++misses_;
    if (first_miss_.empty()) first_miss_ = outcome.reason;
  }
  if (outcome.result == "uncacheable" && uncacheable_++ == 0) first_uncacheable_ = outcome.reason;
}

void CacheSummary::Note(const std::string& subject, const CacheOutcome& outcome) {
  const auto same = std::find_if(notes_.begin(), notes_.end(), [&](const CacheNote& note) {
    return note.subject == subject && note.outcome.result == outcome.result &&
           note.outcome.reason == outcome.reason;
  });
  if (same == notes_.end()) {
    notes_.push_back({subject, outcome});
  } else {
    same->outcome.saved_seconds += outcome.saved_seconds;
  }
}

cache::Tally CacheSummary::tally() const {
  const double seconds = saved_seconds_ > 0 ? std::min(saved_seconds_, 1e9) : 0;
  return {hits_, misses_ + uncacheable_, static_cast<uint64_t>(seconds * 1e6)};
}

std::string CacheSummary::Line() const {
  std::string line = Text("Cache: {} {}, {} {}", hits_, hits_ == 1 ? "hit" : "hits", misses_,
                          misses_ == 1 ? "miss" : "misses");
  if (!first_miss_.empty()) line += Text(" ({})", first_miss_);
  if (uncacheable_ > 0) line += Text(", {} uncacheable ({})", uncacheable_, first_uncacheable_);
  return line + Text(", {:.2f} s saved.", saved_seconds_);
}

}  // namespace ge
