// The host that a compile uses. It answers from the cache where it can, and otherwise from the live
// host, so Python starts at the first miss and not before.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cache/options.h"
#include "compiler/passes/fuse_report.h"
#include "compiler/plugins/plugin_host.h"

namespace ge {

struct CacheNote {
  std::string subject;
  CacheOutcome outcome;
};

// Load is called once, with all plug-ins. Equal queries reach Python once, even with the cache off.
class CachingHost : public PluginHost {
 public:
  // Before the first callback: what any of them can see of the custom ops.
  virtual void NoteCustomOps(const std::string& signature) = 0;
  // Before the first pass: the imported graph, under which this model's entries are filed.
  virtual void NoteModel(const Graph& graph) = 0;

  // Stores what was learned, and prints the line that sums it up. Returns, for the report, the
  // outcomes that no PassContext has been given.
  virtual std::vector<CacheNote> Finish() = 0;
};

// Throws for a bad flag.
std::unique_ptr<CachingHost> NewCachingHost(std::unique_ptr<PluginHost> live,
                                            const cache::Flags& flags);

}  // namespace ge
