// Collects what plug-ins do, on any thread, as python/ge/_tracking and native_calls.cc report it.
// A process has one tracker, which serves one build.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "cache/manifest/dependency_checker.h"
#include "compiler/console/console.h"
#include "compiler/python/messages.h"
#include "compiler/serial/constant_table.h"

namespace ge::tracker {

struct Observations {
  cache::Manifest reads;
  // The first action that no manifest can hold. If there is one, the rest is incomplete.
  std::string untracked;
  std::vector<Printed> printed;
  // For each call that was given constants, those that were looked into, by their ids there.
  std::map<size_t, std::map<uint32_t, Tensor>> constants;
};

// Starts Python, and watches until it is destroyed.
class Recording {
 public:
  Recording(cache::DependencyChecker& checker, const std::vector<Anchor>& anchors);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  // A read of one of these counts for the last call that was given it, however late it comes.
  void WatchConstants(const std::shared_ptr<const ConstantTable>& constants, size_t call);
  // Fills in only `untracked`, and what has been printed since the last hook.
  Observations Watch(const std::function<void()>& hook);
  Observations Finish();
};

// The actor of this thread. It is kCompiler whenever there is nothing more to learn.
Actor CurrentActor();
Actor SetActor(Actor actor);  // Returns the one before.

// These do nothing for Actor::kCompiler. Call them before the action itself.
std::string NoteRead(const Read& read);  // Returns the answer.
void NoteTimeZone();
// Paths may be built from this anchor, so any path of unknown origin may be one of them.
void NoteBase(const std::string& anchor);
// The text of the anchor's path may have shaped a result.
void NoteLocation(const std::string& anchor);
void NotePrinted(Printed piece);
void NoteUntracked(const std::string& action);  // Only for Actor::kPlugin.

}  // namespace ge::tracker
