#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/caching/groups.h"
#include "compiler/caching/plugin_set.h"

namespace ge {

// One pass or query of this build.
struct Callback {
  enum class Kind : uint8_t { kPass, kQuery, kNestedQuery };

  Kind kind;
  size_t plugin;
  std::string subject;
  cache::Digest request;

  Address address;  // Where it was looked for.
  CacheOutcome outcome;
  CallbackDetails details;
  std::string payload;
  bool holds_weights = false;

  // Set on a hit: what the answer rests on, and how to run the hook after all.
  const cache::Manifest* manifest = nullptr;
  std::function<void()> run_late;
};

// The callbacks of a build, by group.
//
// A hook that must run in Python has to find the state that its group's earlier hooks would have
// left. Those that were hits are then run late, on copies of their inputs, and their results are
// dropped. So the compile never starts over, and no hook runs twice.
class Callbacks {
 public:
  using Objection = std::function<std::string(const CallbackDetails&)>;

  Callbacks(PluginSet& plugins, cache::Cache& cache);

  void SetModel(const cache::Digest& model);

  // Fills in the outcome, and on a hit the answer.
  bool Find(Callback& callback, const Objection& objection = nullptr);
  // Runs the hook in Python, and fills in the details.
  void Run(Callback& callback, const std::function<void()>& hook);
  Callback& Add(Callback callback);
  // Takes back a hit that turned out to be unusable.
  void Retract(Callback& callback, const std::string& reason);

  // The running hook is about to use a user's module.
  void BeforeSharing(const std::string& name);

  void DisqualifyRunning(const std::string& reason);

  void Store();
  const std::deque<Callback>& all() const { return callbacks_; }

 private:
  struct Group {
    History history;
    std::deque<Callback*> owed;  // Hits that Python has not seen.
    std::string why_no_lookups;
  };

  Group& GroupOf(size_t plugin) { return groups_.at(membership_.Of(plugin)); }
  std::vector<size_t> Fellows(size_t plugin) const;
  Address AddressIn(const History& history, const Callback& callback) const;
  void Advance(History& history, const Callback& callback) const;
  bool Share(size_t plugin, const std::string& name);
  std::string WhyMissed(const Callback& callback, const cache::Lookup& lookup);
  CallbackDetails Watch(size_t plugin, bool muted, const std::function<void()>& hook);
  void CatchUp(size_t plugin);
  void StoreGroup(size_t group);

  PluginSet& plugins_;
  cache::Cache& cache_;
  Groups membership_;
  std::map<size_t, Group> groups_;
  bool regrouped_ = false;
  cache::Digest model_;
  std::deque<Callback> callbacks_;
  std::vector<size_t> running_;  // The plug-ins whose hooks are on the stack.
};

}  // namespace ge
