// The host that a compile uses. It answers from the cache as long as it can. At the first miss the
// compile starts again, with Python running every hook.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cache/options.h"
#include "compiler/caching/cached_work.h"
#include "compiler/ir/graph.h"
#include "compiler/plugins/plugin_host.h"
#include "compiler/report/cache_outcome.h"

namespace cache {
class Cache;
}

namespace ge {

// It may serve several models in turn. Equal queries reach Python once, even with the cache off.
class CachingHost : public PluginHost {
 public:
  // Before the first callback: what any of them can see of the custom ops.
  virtual void NoteCustomOps(const std::string& signature) = 0;
  // Before the first pass: the imported graph, under which this model's entries are filed.
  virtual void NoteModel(const Graph& graph) = 0;

  // The bytes that `work` gives, from the cache if they are there.
  virtual std::string Remember(const CachedWork& work) = 0;

  // For work that is cached apart from the plug-ins'. Null if the cache is off.
  virtual cache::Cache* cache() = 0;
  virtual void Note(CacheOutcome outcome) = 0;

  // After the last: stores what was learned, and prints the line that sums it up.
  virtual std::vector<CacheOutcome> Finish() = 0;
};

// Calls `compile`, and again if the cache misses. It must begin by loading `plugins`, and keep
// nothing of its first attempt. Throws for a bad flag.
void WithCachingHost(const std::vector<Plugin>& plugins, const cache::Flags& flags,
                     const std::function<void(CachingHost&)>& compile);

}  // namespace ge
