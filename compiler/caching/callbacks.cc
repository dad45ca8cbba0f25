#include "compiler/caching/callbacks.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/caching/pushed.h"

namespace ge {
namespace {

using cache::Digest;
using Kind = Callback::Kind;

constexpr const char* kRegrouped = "it has begun to share a module with another plug-in";

}  // namespace

Callbacks::Callbacks(PluginSet& plugins, cache::Cache& cache)
    : plugins_(plugins), cache_(cache), membership_(plugins.size()) {
  for (size_t i = 0; i < plugins.size(); ++i) {
    membership_.Share(i, plugins[i].path);  // One file may be on both search paths.
    for (const std::string& name : plugins.imported(i).shared_names) membership_.Share(i, name);
  }
  // What earlier builds saw hooks share. Larger groups are never wrong, so it has no manifest.
  membership_.JoinAsIn(cache.Find(PluginSet::KeyOfGrouping(plugins.key()), {}).answer.payload);
  for (size_t i = 0; i < plugins.size(); ++i) {
    if (membership_.Of(i) == i) groups_.emplace(i, Group{History(plugins.KeyOf(Fellows(i)))});
    if (!plugins.imported(i).registrations.ops.empty()) {
      cache.Expect(GroupOf(i).history.KeyForAllModels());
    }
  }
}

void Callbacks::SetModel(const Digest& model) {
  model_ = model;
  for (size_t i = 0; i < plugins_.size(); ++i) {
    if (!plugins_.imported(i).registrations.passes.empty()) {
      cache_.Expect(GroupOf(i).history.KeyFor(model));
    }
  }
}

std::vector<size_t> Callbacks::Fellows(size_t plugin) const {
  return membership_.Members(membership_.Of(plugin));
}

Address Callbacks::AddressIn(const History& history, const Callback& callback) const {
  return callback.kind == Kind::kPass ? history.OfPass(callback.request, model_)
                                      : history.OfQuery(callback.request, model_);
}

// A nested query is left out: it follows from its pass, which may belong to another group.
void Callbacks::Advance(History& history, const Callback& callback) const {
  if (callback.kind == Kind::kQuery) history.AddQuery(callback.request);
  if (callback.kind == Kind::kPass) {
    history.AddPass(AddressIn(history, callback), callback.details.DigestOfReads());
  }
}

// Groups that join in mid-build get their common history when they are stored.
bool Callbacks::Share(size_t plugin, const std::string& name) {
  if (!membership_.Share(plugin, name)) return false;
  regrouped_ = true;
  Group& joined = GroupOf(plugin);
  joined.why_no_lookups = kRegrouped;
  joined.owed.clear();
  for (Callback& callback : callbacks_) {
    if (callback.run_late && &GroupOf(callback.plugin) == &joined) joined.owed.push_back(&callback);
  }
  return true;
}

bool Callbacks::Find(Callback& callback, const Objection& objection) {
  const size_t plugin = callback.plugin;
  callback.address = AddressIn(GroupOf(plugin).history, callback);
  cache::Lookup lookup{.why_not = plugins_.WhyUncacheable(Fellows(plugin))};
  if (lookup.why_not.empty()) lookup.why_not = GroupOf(plugin).why_no_lookups;
  if (lookup.why_not.empty()) {
    lookup = cache_.Find(callback.address.key, callback.address.input, [&](const auto& bytes) {
      callback.details = DecodeDetails(bytes);
      for (const std::string& name : callback.details.shared_names) Share(plugin, name);
      std::string reason = GroupOf(plugin).why_no_lookups;
      return reason.empty() && objection ? objection(callback.details) : reason;
    });
  }
  if (lookup.manifest == nullptr) {
    callback.outcome = {"miss", WhyMissed(callback, lookup)};
    return false;
  }
  callback.outcome = {"hit", "", callback.details.seconds};
  callback.manifest = lookup.manifest;
  callback.payload = std::move(lookup.answer.payload);
  return true;
}

std::string Callbacks::WhyMissed(const Callback& callback, const cache::Lookup& lookup) {
  if (!lookup.why_not.empty()) return lookup.why_not;
  if (lookup.knows_key) {
    return callback.kind == Kind::kPass ? "the graph, the custom ops or an earlier hook changed"
                                        : "this input is new to the cache";
  }
  std::string change = plugins_.WhatChanged(Fellows(callback.plugin));
  if (!change.empty()) return change;
  if (plugins_.outcome().result == "miss") return plugins_.outcome().reason;
  return "this model is new to the cache";
}

CallbackDetails Callbacks::Watch(size_t plugin, bool muted, const std::function<void()>& hook) {
  const Pushed running(running_, plugin);
  return plugins_.Watch(plugin, muted, hook);
}

void Callbacks::Run(Callback& callback, const std::function<void()>& hook) {
  plugins_.StartPython();
  // One query does not depend on another, or none could be used for a second model.
  const std::deque<Callback*>& owed = GroupOf(callback.plugin).owed;
  const auto is_pass = [](const Callback* other) { return other->kind == Kind::kPass; };
  if (is_pass(&callback) || std::any_of(owed.begin(), owed.end(), is_pass)) {
    CatchUp(callback.plugin);
  }
  callback.details = Watch(callback.plugin, false, hook);
}

void Callbacks::CatchUp(size_t plugin) {
  // One at a time, since a hook that runs late may bring another group's into the list.
  while (!GroupOf(plugin).owed.empty()) {
    std::deque<Callback*>& owed = GroupOf(plugin).owed;
    Callback& callback = *owed.front();
    owed.pop_front();
    callback.outcome = {"miss", "it ran after all, for a later hook of its group"};
    Watch(callback.plugin, true, std::exchange(callback.run_late, nullptr));
  }
}

void Callbacks::BeforeSharing(const std::string& name) {
  if (!running_.empty() && Share(running_.back(), name)) CatchUp(running_.back());
}

void Callbacks::DisqualifyRunning(const std::string& reason) {
  for (const size_t plugin : running_) plugins_.Disqualify(plugin, reason);
}

Callback& Callbacks::Add(Callback callback) {
  const std::string untracked = plugins_.WhyUncacheable(Fellows(callback.plugin));
  if (callback.manifest == nullptr && !untracked.empty()) {
    callback.outcome = {"uncacheable", untracked};
  }
  Callback& added = callbacks_.emplace_back(std::move(callback));
  Group& group = GroupOf(added.plugin);
  Advance(group.history, added);
  if (added.run_late) group.owed.push_back(&added);
  return added;
}

void Callbacks::Retract(Callback& callback, const std::string& reason) {
  Group& group = GroupOf(callback.plugin);
  std::erase(group.owed, &callback);
  group.why_no_lookups = reason;
  callback = {.kind = callback.kind, .plugin = callback.plugin};  // No outcome: it is passed over.
}

void Callbacks::Store() {
  if (!plugins_.python_started()) return;
  for (size_t i = 0; i < plugins_.size(); ++i) {
    if (membership_.Of(i) == i) StoreGroup(i);
  }
  if (regrouped_) {
    cache_.Store(PluginSet::KeyOfGrouping(plugins_.key()),
                 {.answers = {{Digest(), {.payload = membership_.Encode()}}}});
  }
  plugins_.StoreImports();
}

// All its entries get one manifest: whatever one hook read, another may have found memoised.
void Callbacks::StoreGroup(size_t group) {
  const std::vector<size_t> members = membership_.Members(group);
  History history(plugins_.KeyOf(members));
  std::vector<Callback*> own;
  std::map<Digest, cache::Entry> entries;
  std::set<Digest> keys_with_news;
  std::set<const cache::Manifest*> manifests;
  for (Callback& callback : callbacks_) {
    if (membership_.Of(callback.plugin) != group || callback.outcome.result.empty()) continue;
    own.push_back(&callback);
    const Address address = AddressIn(history, callback);
    Advance(history, callback);
    cache::Entry& entry = entries[address.key];
    entry.answers[address.input] = {Encode(callback.details), std::move(callback.payload)};
    entry.holds_weights |= callback.holds_weights;
    if (callback.manifest != nullptr) manifests.insert(callback.manifest);
    if (callback.manifest == nullptr || address != callback.address) {
      keys_with_news.insert(address.key);
    }
  }

  std::string problem = plugins_.WhyUncacheable(members);
  for (const Digest& key : keys_with_news) {
    if (!problem.empty()) break;
    cache::Entry& entry = entries[key];
    entry.manifest = plugins_.ReadsOf(members);
    for (const cache::Manifest* used : manifests) entry.manifest.insert(used->begin(), used->end());
    problem = plugins_.Store(key, std::move(entry));
  }
  for (Callback* callback : own) {
    if (!problem.empty() && callback->outcome.result == "miss") {
      callback->outcome = {"uncacheable", problem};
    }
  }
}

}  // namespace ge
