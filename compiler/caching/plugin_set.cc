#include "compiler/caching/plugin_set.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using cache::Dependency;
using cache::Digest;
using cache::Hasher;

// The tracker names it too.
constexpr const char* kSearchPathSetting = "module search path";

Digest DigestOfFileNames(const cache::Manifest& reads) {
  Hasher hasher;
  for (const Dependency& read : reads) {
    if (read.kind == Dependency::Kind::kContent) hasher.Add(read.anchor).Add(read.name);
  }
  return hasher.Finish();
}

}  // namespace

PluginSet::PluginSet(std::vector<Plugin> plugins, PluginHost& live, cache::Cache& cache,
                     Tracker::BeforeSharing before_sharing)
    : plugins_(std::move(plugins)),
      live_(live),
      cache_(cache),
      before_sharing_(std::move(before_sharing)),
      identity_(plugins_, cache.surroundings()),
      states_(plugins_.size()) {
  cache_.Expect(KeyOfGrouping(key()));
  if (!FindImports()) {
    CallbackDetails details;
    imports_ = Import(false, details);
    if (const std::string reason = WhyUncacheable(Everyone()); !reason.empty()) {
      outcome_ = {"uncacheable", reason};
    } else {
      new_entry_ = {ReadsOf(Everyone()), {{Digest(), {Encode(details), Encode(imports_)}}}};
    }
  }
  cache_.surroundings().SetSetting(kSearchPathSetting, imports_.search_path);
}

bool PluginSet::FindImports() {
  CallbackDetails details;
  cache::Lookup lookup = cache_.Find(key(), Digest(), [&](const std::string& bytes) {
    details = DecodeDetails(bytes);
    return "";
  });
  try {
    if (lookup.manifest != nullptr) imports_ = DecodeImportResults(lookup.answer.payload);
  } catch (const rt2::Error& error) {
    lookup.why_not = error.what();
  }
  if (imports_.plugins.size() == size()) {
    PrintAgain(details.printed);
    outcome_ = {"hit", "", details.seconds};
    return true;
  }
  for (size_t i = 0; i < size(); ++i) states_[i].change = identity_.WhatChanged(i, cache_);
  outcome_ = {"miss", lookup.why_not.empty() ? WhatChanged(Everyone()) : lookup.why_not};
  if (outcome_.reason.empty()) outcome_.reason = "these plug-ins are new to the cache";
  return false;
}

ImportResults PluginSet::Import(bool muted, CallbackDetails& details) {
  const auto start = std::chrono::steady_clock::now();
  tracker_.emplace(cache_.surroundings(), before_sharing_);
  ImportResults results;
  for (size_t i = 0; i < size(); ++i) {
    Observed observed;
    Registrations registrations;
    tracker_->Watch({plugins_[i].path, identity_.anchor(i), true, muted}, observed,
                    [&] { registrations = std::move(live_.Load({plugins_[i]}).at(0)); });
    Charge(i, observed);
    results.plugins.push_back(
        {std::move(registrations), observed.shared_names, DigestOfFileNames(observed.reads)});
    results.search_path = observed.search_path;
    details.printed.insert(details.printed.end(), observed.printed.begin(), observed.printed.end());
  }
  details.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return results;
}

void PluginSet::StartPython() {
  if (python_started()) return;
  CallbackDetails details;
  const ImportResults results = Import(true, details);
  outcome_.saved_seconds = 0;
  for (size_t i = 0; i < size(); ++i) {
    if (Encode({{results.plugins[i]}}) != Encode({{imported(i)}})) {
      Disqualify(i, "its import differs from the one in the cache");
    }
  }
}

size_t PluginSet::IndexOf(const Plugin& plugin) const {
  const auto found = std::find_if(plugins_.begin(), plugins_.end(), [&](const Plugin& other) {
    return other.kind == plugin.kind && other.path == plugin.path;
  });
  if (found == plugins_.end())
    throw rt2::Error(rt2::Code::kInternal, "{} is not loaded", plugin.path);
  return found - plugins_.begin();
}

Digest PluginSet::KeyOf(const std::vector<size_t>& group) const {
  Hasher hasher;
  hasher.Add("group").Add(identity_.tools());
  for (const size_t member : group)
    hasher.Add(identity_.plugin(member)).Add(imported(member).files);
  return hasher.Finish();
}

Digest PluginSet::KeyOfGrouping(const Digest& key) {
  return Hasher().Add("grouping").Add(key).Finish();
}

CallbackDetails PluginSet::Watch(size_t index, bool muted, const std::function<void()>& hook) {
  Observed observed;
  try {
    tracker_->Watch({plugins_[index].path, identity_.anchor(index), false, muted}, observed, hook);
  } catch (...) {
    Disqualify(index, "it failed");
    throw;
  }
  Charge(index, observed);
  return {observed.seconds, std::move(observed.printed), std::move(observed.shared_names)};
}

void PluginSet::Charge(size_t index, const Observed& observed) {
  states_[index].reads.insert(observed.reads.begin(), observed.reads.end());
  if (!observed.untracked.empty()) Disqualify(index, observed.untracked);
  // It may have written what other groups read.
  if (!states_[index].untracked.empty()) cache_.surroundings().Forget();
}

void PluginSet::Disqualify(size_t index, const std::string& reason) {
  if (!states_[index].untracked.empty()) return;
  const std::string& path = plugins_[index].path;
  states_[index].untracked = rt2::Text("{}: {}", path.substr(path.rfind('/') + 1), reason);
}

std::string PluginSet::WhyUncacheable(const std::vector<size_t>& group) const {
  for (const size_t member : group) {
    if (!states_[member].untracked.empty()) return states_[member].untracked;
  }
  return "";
}

std::string PluginSet::WhatChanged(const std::vector<size_t>& group) const {
  for (const size_t member : group) {
    if (!states_[member].change.empty()) return states_[member].change;
  }
  return "";
}

cache::Manifest PluginSet::ReadsOf(const std::vector<size_t>& group) const {
  cache::Manifest reads = tracker_->common_reads();
  for (const size_t member : group) {
    reads.insert(states_[member].reads.begin(), states_[member].reads.end());
  }
  return reads;
}

// A result that spells out where a plug-in lies holds only while it lies there.
void PluginSet::PinPathsIn(cache::Entry& entry) {
  for (const auto& [label, folder] : cache_.surroundings().anchors()) {
    const bool is_users = label.starts_with("plugin") || label.starts_with("pythonpath");
    if (folder.size() < 2 || (!is_users && label != "cwd")) continue;
    const auto spells = [&text = folder](const auto& answer) {
      return answer.second.payload.find(text) != std::string::npos;
    };
    if (std::any_of(entry.answers.begin(), entry.answers.end(), spells)) {
      Dependency location{Dependency::Kind::kLocation, label};
      location.seen = location.Fingerprint(folder);
      entry.manifest.insert(std::move(location));
    }
  }
}

std::string PluginSet::Store(const Digest& key, cache::Entry entry) {
  PinPathsIn(entry);
  cache_.surroundings().Forget();
  std::string change = cache_.surroundings().FirstChange(entry.manifest);
  if (!change.empty()) return change + " during the build";
  cache_.Store(key, entry);
  return "";
}

void PluginSet::StoreImports() {
  identity_.LeaveNotes(cache_);
  if (!new_entry_) return;
  const std::string change = Store(key(), std::move(*new_entry_));
  if (!change.empty()) outcome_ = {"uncacheable", change};
}

std::vector<size_t> PluginSet::Everyone() const {
  std::vector<size_t> all(size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace ge
