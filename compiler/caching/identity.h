// What keys are made of. No absolute path, time or host name is among it.
#pragma once

#include <string>
#include <vector>

#include "cache/cache.h"
#include "compiler/plugins/plugin_host.h"

namespace ge {

const char* SourceDigest();  // Of the compiler's own source; the build generates it.

// The compiler, the Python and the plug-ins of one build, known from files alone.
class Identity {
 public:
  // Also gives the cache's surroundings the anchors that manifests name paths from.
  Identity(const std::vector<Plugin>& plugins, cache::Surroundings& surroundings);

  const cache::Digest& tools() const { return tools_; }
  const cache::Digest& plugin(size_t index) const { return plugins_[index].digest; }
  const std::string& anchor(size_t index) const { return plugins_[index].anchor; }
  const cache::Digest& everything() const { return everything_; }

  // A key says only that it is new. These notes say which of its parts differs from the last build
  // with that plug-in on this machine; the result is empty if none does.
  std::string WhatChanged(size_t index, cache::Cache& cache) const;
  void LeaveNotes(cache::Cache& cache) const;

 private:
  struct PluginIdentity {
    std::string path;
    std::string anchor;  // Of its folder.
    cache::Digest digest;
  };

  cache::Digest compiler_;
  cache::Digest python_;
  cache::Digest tools_;
  std::vector<PluginIdentity> plugins_;
  cache::Digest everything_;
};

}  // namespace ge
