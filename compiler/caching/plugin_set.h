#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cache/cache.h"
#include "compiler/caching/details.h"
#include "compiler/caching/identity.h"
#include "compiler/caching/tracker.h"
#include "compiler/passes/fuse_report.h"

namespace ge {

// A build's plug-ins: what they registered, and what each has read.
//
// Their imports are cached as one. Whenever Python has to start, all of them are imported, in
// order, so that a hook finds the interpreter as it would without a cache.
class PluginSet {
 public:
  // Takes the imports from the cache, or runs them.
  PluginSet(std::vector<Plugin> plugins, PluginHost& live, cache::Cache& cache,
            Tracker::BeforeSharing before_sharing);

  size_t size() const { return plugins_.size(); }
  const Plugin& operator[](size_t index) const { return plugins_[index]; }
  size_t IndexOf(const Plugin& plugin) const;
  const ImportResult& imported(size_t index) const { return imports_.plugins[index]; }
  const CacheOutcome& outcome() const { return outcome_; }
  bool python_started() const { return tracker_.has_value(); }

  const cache::Digest& key() const { return identity_.everything(); }
  cache::Digest KeyOf(const std::vector<size_t>& group) const;
  static cache::Digest KeyOfGrouping(const cache::Digest& key);

  void StartPython();
  // Runs a hook of that plug-in, and charges it with what Python does meanwhile.
  CallbackDetails Watch(size_t index, bool muted, const std::function<void()>& hook);
  void Disqualify(size_t index, const std::string& reason);

  // These are empty if nothing is wrong with any member.
  std::string WhyUncacheable(const std::vector<size_t>& group) const;
  std::string WhatChanged(const std::vector<size_t>& group) const;

  cache::Manifest ReadsOf(const std::vector<size_t>& group) const;

  // Unless something in its manifest has changed since it was read; then that is returned.
  std::string Store(const cache::Digest& key, cache::Entry entry);
  void StoreImports();

 private:
  struct State {
    cache::Manifest reads;
    std::string untracked;
    std::string change;
  };

  bool FindImports();
  ImportResults Import(bool muted, CallbackDetails& details);
  void Charge(size_t index, const Observed& observed);
  void PinPathsIn(cache::Entry& entry);
  std::vector<size_t> Everyone() const;

  std::vector<Plugin> plugins_;
  PluginHost& live_;
  cache::Cache& cache_;
  Tracker::BeforeSharing before_sharing_;
  Identity identity_;
  std::vector<State> states_;
  std::optional<Tracker> tracker_;
  ImportResults imports_;
  CacheOutcome outcome_;
  std::optional<cache::Entry> new_entry_;
};

}  // namespace ge
