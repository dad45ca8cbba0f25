// Collects what plug-ins do, on any thread, as python/ge/_tracking and native_calls.cc report it.
// A process has one tracker, which serves one build.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "cache/manifest/surroundings.h"
#include "compiler/console/console.h"
#include "compiler/python/messages.h"
#include "compiler/serial/constant_table.h"

namespace ge::tracker {

struct Findings {
  cache::Manifest reads;
  std::string untracked;  // The first deed that no manifest can hold. Then the rest is incomplete.
  std::vector<Printed> printed;
  // For each call that was lent constants, those that were looked into, by their ids there.
  std::map<size_t, std::map<uint32_t, Tensor>> constants;
};

// Starts Python, and watches until it is destroyed.
class Session {
 public:
  Session(cache::Surroundings& surroundings, const std::vector<Anchor>& anchors);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // A read of one of these counts for the last call that was lent it, however late it comes.
  void Lend(const std::shared_ptr<const ConstantTable>& constants, size_t call);
  // Fills in only `untracked`, and what has been printed since the last hook.
  Findings Watch(const std::function<void()>& hook);
  Findings Finish();
};

// Of this thread. It is kCompiler whenever there is nothing more to learn.
Actor CurrentActor();
Actor SetActor(Actor actor);  // Returns the one before.

// These do nothing for Actor::kCompiler. Call them before the deed itself.
std::string NoteRead(const Read& read);  // Returns the answer.
void NoteTimeZone();
// Paths may be built from this anchor, so any path of unknown origin may be one of them.
void NoteBase(const std::string& anchor);
// The text of the anchor's path may have shaped a result.
void NoteLocation(const std::string& anchor);
void NotePrinted(Printed piece);
void NoteUntracked(const std::string& deed);  // Only for Actor::kPlugin.

}  // namespace ge::tracker
