// The two ways in which a build uses the cache. Either all its callbacks are replayed, or all run.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/cache.h"
#include "compiler/caching/build_key.h"
#include "compiler/caching/cached_work.h"
#include "compiler/caching/details.h"
#include "compiler/plugins/plugin_host.h"
#include "compiler/report/cache_outcome.h"

namespace ge {

inline constexpr const char* kImportSubject = "importing the plug-ins";

// The state that replaying and recording share.
struct CachedBuild {
  cache::Cache& cache;
  BuildKey build_key;
  StringMap& answers;  // The queries' answers so far, by their requests' digests.
  cache::Digest custom_ops;
  cache::Digest model;
  // After Finish, all that the plug-ins read. Nothing if the tracker could not follow them.
  std::optional<cache::Manifest> reads;

  cache::Digest Request(const cache::Digest& own) const {
    return cache::Hasher().Add(custom_ops).Add(own).Finish();
  }
};

class CachedHost : public PluginHost {
 public:
  virtual std::string Remember(const CachedWork& work) = 0;
  virtual std::vector<CacheOutcome> Finish() = 0;
};

// It is no std::exception, so that nothing takes it for a plug-in's failure and passes over it.
struct CacheMiss {
  std::string reason;
  cache::Digest key;  // Of the record that had no answer.
};

// Throws CacheMiss. What the build prints is held back until it is known to need no second start.
std::unique_ptr<CachedHost> NewReplayingHost(CachedBuild& build);
// Finish stores the answers, unless the tracker met something that it cannot follow.
std::unique_ptr<CachedHost> NewRecordingHost(CachedBuild& build, PluginHost& live, CacheMiss miss);

}  // namespace ge
