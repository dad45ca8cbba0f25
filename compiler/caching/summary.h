// What the cache tells the user about a build.
#pragma once

#include <string>
#include <vector>

#include "cache/local/usage.h"
#include "compiler/caching/caching_host.h"

namespace ge {

class CacheSummary {
 public:
  void Count(const CacheOutcome& outcome);
  // For the report. Notes that differ only in the time saved become one.
  void Note(const std::string& subject, const CacheOutcome& outcome);

  cache::Tally tally() const;
  const std::vector<CacheNote>& notes() const { return notes_; }
  std::string Line() const;  // "Cache: 3 hits, 1 miss ('helper.py' changed), 0.21 s saved."

 private:
  size_t hits_ = 0;
  size_t misses_ = 0;
  size_t uncacheable_ = 0;
  double saved_seconds_ = 0;
  std::string first_miss_;
  std::string first_uncacheable_;
  std::vector<CacheNote> notes_;
};

}  // namespace ge
