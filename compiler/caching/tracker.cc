#include "compiler/caching/tracker.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <set>
#include <utility>

#include "compiler/caching/build_key.h"
#include "compiler/caching/native_calls.h"
#include "compiler/ir/constant_reads.h"
#include "compiler/plugins/live_host.h"
#include "compiler/python/runtime_manager.h"
#include "runtime_rt2/base/text.h"

namespace ge::tracker {
namespace {

namespace fs = std::filesystem;
using cache::Dependency;
using Kind = Dependency::Kind;
using rt2::Text;

constexpr const char* kUsedBefore = "other plug-ins have run in this process";
// Libraries look at these while they are imported, to find a home or to word a message.
constexpr std::array<std::string_view, 14> kAboutTheUser = {
    "HOME",   "USER", "LOGNAME",  "PATH",   "PWD",      "SHELL",       "TERM",
    "TMPDIR", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES", "PYTHONUSERBASE"};

struct WatchedConstant {
  Tensor tensor;  // So that no other comes to lie at its address.
  uint32_t id;
  size_t table;
};

struct State {
  std::mutex mutex;
  const Recording* recording = nullptr;
  cache::DependencyChecker* checker = nullptr;
  std::vector<Anchor> anchors;
  Observations observations;
  std::set<std::string> bases;
  bool met_unexplained_path = false;
  std::map<std::pair<const void*, size_t>, WatchedConstant> watched;
  std::shared_ptr<const ConstantTable> last_table;
  std::vector<size_t> last_calls;  // For each table.
};

// Never destroyed, since a plug-in's threads may outlive the build.
State& state = *new State;  // NOLINT(bugprone-throwing-static-initialization)
std::atomic<bool> tracking = false;
thread_local Actor thread_actor = Actor::kPlugin;

class ScopedActor {
 public:
  explicit ScopedActor(Actor actor) : outer_(SetActor(actor)) {}
  ScopedActor(const ScopedActor&) = delete;
  ScopedActor& operator=(const ScopedActor&) = delete;
  ~ScopedActor() { SetActor(outer_); }

 private:
  Actor outer_;
};

// The body gets the actor, and its own calls are not watched.
template <class Body>
void Record(Body body) {
  const Actor actor = CurrentActor();
  if (actor == Actor::kCompiler) return;
  const ScopedActor unwatched(Actor::kCompiler);
  const std::scoped_lock lock(state.mutex);
  if (tracking) body(actor);
}

void GiveUp(const std::string& reason) {
  if (tracking.exchange(false)) state.observations.untracked = reason;
}

std::string Add(Dependency dependency) {
  std::string answer = state.checker->Probe(dependency);
  dependency.seen = dependency.Fingerprint(answer);
  state.observations.reads.insert(std::move(dependency));
  return answer;
}

bool IsWithin(const std::string& path, const std::string& folder) {
  return path == folder || path.starts_with(folder + "/");
}

// Why what is there cannot be compared later; empty if it can.
std::string WhyUntrackable(const Read& read, const std::string& normal) {
  std::error_code absent;
  if (IsWithin(normal, "/proc") || IsWithin(normal, "/sys")) {
    return Text("it read '{}', which describes the machine", read.name);
  }
  if (read.kind == Kind::kContent && normal != "/dev/null" && fs::is_other(read.name, absent)) {
    return Text("it read '{}', which is not a regular file", read.name);
  }
  if (read.name.find("..") != std::string::npos &&
      fs::weakly_canonical(fs::path(read.name) / "", absent) / "" !=
          fs::weakly_canonical(fs::path(normal) / "", absent) / "") {
    return Text("it went up from a symbolic link in '{}'", read.name);
  }
  return "";
}

std::string AddPath(const Read& read, Actor actor) {
  const std::string path = fs::path(read.name).lexically_normal();
  if (const std::string reason = WhyUntrackable(read, path); !reason.empty()) {
    if (actor == Actor::kPlugin) GiveUp(reason);
    return "";
  }
  if (!path.starts_with('/')) return Add({read.kind, kWorkingFolder, path, read.detail});
  for (const Anchor& anchor : state.anchors) {
    if (anchor.kind >= Anchor::Kind::kSite && IsWithin(path, anchor.folder)) {
      return Add({read.kind, anchor.label, path.substr(anchor.folder.size()), read.detail});
    }
  }
  std::string answer;
  for (const auto& [anchor, name] : read.routes) {
    answer = Add({read.kind, anchor, name, read.detail});
  }
  if (!read.routes.empty()) return answer;
  // It may have been given in full, or built from where something lies. Both must then hold.
  if (actor == Actor::kPlugin) {
    state.met_unexplained_path = true;
    for (const Anchor& anchor : state.anchors) {
      if (anchor.kind <= Anchor::Kind::kPythonPath && IsWithin(path, anchor.folder)) {
        Add({Kind::kLocation, anchor.label});
      }
    }
  }
  return Add({read.kind, "", path, read.detail});
}

void NoteConstant(const Tensor& tensor) {
  Record([&](Actor) {
    const auto found = state.watched.find({tensor.identity(), tensor.byte_size()});
    if (found == state.watched.end()) return;
    const WatchedConstant& constant = found->second;
    state.observations.constants[state.last_calls[constant.table]].try_emplace(constant.id,
                                                                               constant.tensor);
  });
}

}  // namespace

Recording::Recording(cache::DependencyChecker& checker, const std::vector<Anchor>& anchors) {
  const Bridge& python = GePythonRuntimeManager::Python();
  python.PrepareInterpreter();
  {
    const std::scoped_lock lock(state.mutex);
    if (state.checker != nullptr || LiveHostsUsed() > 0) return;
    state.recording = this;
    state.checker = &checker;
    state.anchors = anchors;
  }
  SetActor(Actor::kCompiler);
  ObserveConstantReads(NoteConstant);
  tracking = true;
  try {
    const ScopedActor starting(Actor::kLibrary);
    python.StartTracking(anchors);
  } catch (...) {
    tracking = false;
    throw;
  }
}

Recording::~Recording() {
  const std::scoped_lock lock(state.mutex);
  if (state.recording != this) return;
  tracking = false;
  state.recording = nullptr;
  state.watched.clear();
  state.last_table = nullptr;
}

void Recording::WatchConstants(const std::shared_ptr<const ConstantTable>& constants, size_t call) {
  const std::scoped_lock lock(state.mutex);
  if (state.recording != this || !tracking) return;
  if (std::exchange(state.last_table, constants) != constants) {
    uint32_t id = 0;
    for (const Tensor& tensor : constants->tensors()) {
      state.watched[{tensor.identity(), tensor.byte_size()}] = {tensor, id++,
                                                                state.last_calls.size()};
    }
    state.last_calls.emplace_back();
  }
  state.last_calls.back() = call;
}

Observations Recording::Watch(const std::function<void()>& hook) {
  if (state.recording != this) {
    hook();
    return {.untracked = kUsedBefore};
  }
  {
    const ScopedActor plugin(Actor::kPlugin);
    WatchNativeCalls();
    try {
      hook();
    } catch (...) {
      NoteUntracked("it failed");
      throw;
    }
    if (WatchNativeCalls()) NoteUntracked("its native code loaded a library");
  }
  const std::scoped_lock lock(state.mutex);
  return {.untracked = state.observations.untracked,
          .printed = std::exchange(state.observations.printed, {})};
}

Observations Recording::Finish() {
  if (state.recording != this) return {.untracked = kUsedBefore};
  if (tracking) {
    const ScopedActor plugin(Actor::kPlugin);
    if (LiveHostsUsed() > 1) NoteUntracked(kUsedBefore);
    GePythonRuntimeManager::Python().ReportLeftovers();
  }
  const std::scoped_lock lock(state.mutex);
  tracking = false;
  if (state.met_unexplained_path) {
    for (const std::string& anchor : state.bases) Add({Kind::kLocation, anchor});
  }
  return std::move(state.observations);
}

Actor CurrentActor() { return tracking ? thread_actor : Actor::kCompiler; }

Actor SetActor(Actor actor) { return std::exchange(thread_actor, actor); }

std::string NoteRead(const Read& read) {
  std::string answer;
  Record([&](Actor actor) {
    Dependency dependency = {read.kind, "", read.name, read.detail};
    if (dependency.is_about_path()) {
      if (!read.name.empty()) answer = AddPath(read, actor);
    } else if (actor == Actor::kPlugin || std::ranges::count(kAboutTheUser, read.name) == 0) {
      answer = Add(std::move(dependency));
    }
  });
  return answer;
}

void NoteTimeZone() {
  Record([](Actor actor) {
    if (actor != Actor::kPlugin) return;
    Add({Kind::kEnvironment, "", "TZ"});
    Add({Kind::kEnvironment, "", "TZDIR"});
    Add({Kind::kContent, "", "/etc/localtime"});
    // TZ may name a file, in full or within the database.
    const std::string zone = rt2::Environment("TZ");
    const std::string database = rt2::Environment("TZDIR");
    if (zone.empty()) return;
    Add({Kind::kContent, "",
         fs::path(database.empty() ? "/usr/share/zoneinfo" : database) /
             zone.substr(zone.starts_with(':') ? 1 : 0)});
  });
}

void NoteBase(const std::string& anchor) {
  Record([&](Actor) { state.bases.insert(anchor); });
}

void NoteLocation(const std::string& anchor) {
  Record([&](Actor) { Add({Kind::kLocation, anchor}); });
}

void NotePrinted(Printed piece) {
  Record([&](Actor) { state.observations.printed.push_back(std::move(piece)); });
}

void NoteUntracked(const std::string& action) {
  Record([&](Actor actor) {
    if (actor == Actor::kPlugin) GiveUp(action);
  });
}

}  // namespace ge::tracker
