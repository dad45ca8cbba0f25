#include "compiler/caching/tracker.h"

#include <chrono>
#include <exception>
#include <span>
#include <utility>

#include "compiler/python/runtime_manager.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using cache::Dependency;

// A tag and up to five fields.
constexpr size_t kRowWidth = 6;

Tracker* active_tracker = nullptr;

std::vector<std::string> CallTracker(const std::string& function,
                                     const std::vector<std::string>& arguments = {}) {
  return GePythonRuntimeManager::Call("ge._tracking", function, arguments);
}

// The fields are kind, anchor, name, detail and answer. Libraries' files come without their
// digests.
Dependency ReadDependency(std::span<const std::string> fields, cache::Surroundings& surroundings) {
  const std::optional<Dependency::Kind> kind = Dependency::KindNamed(fields[0]);
  if (!kind) throw rt2::Error(rt2::Code::kInternal, "the tracker reported a '{}'", fields[0]);
  Dependency dependency{*kind, fields[1], fields[2], fields[3]};
  const bool is_open = kind == Dependency::Kind::kContent && fields[4].empty();
  dependency.seen = dependency.Fingerprint(is_open ? surroundings.Answer(dependency) : fields[4]);
  return dependency;
}

void AddPrinted(std::vector<Printed>& printed, bool to_stderr, const std::string& bytes) {
  if (printed.empty() || printed.back().to_stderr != to_stderr) printed.push_back({to_stderr});
  printed.back().bytes += bytes;
}

}  // namespace

Tracker::Tracker(cache::Surroundings& surroundings, BeforeSharing before_sharing)
    : surroundings_(surroundings), before_sharing_(std::move(before_sharing)) {
  std::vector<std::string> anchors;
  for (const auto& [label, folder] : surroundings.anchors()) {
    anchors.insert(anchors.end(), {label, folder});
  }
  Observed start;
  ReadRows(CallTracker("start", anchors), start);
  common_reads_.merge(start.reads);
  active_tracker = this;
}

Tracker::~Tracker() { active_tracker = nullptr; }

void Tracker::AnnounceSharing(const std::string& name) {
  if (active_tracker != nullptr) active_tracker->before_sharing_(name);
}

void Tracker::Watch(const Scope& scope, Observed& observed, const std::function<void()>& body) {
  CallTracker("begin", {scope.plugin_path, scope.anchor, scope.is_import ? "import" : "hook",
                        scope.muted ? "muted" : "shown"});
  const auto start = std::chrono::steady_clock::now();
  std::exception_ptr failure;
  try {
    body();
  } catch (...) {
    failure = std::current_exception();
  }
  observed.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  ReadRows(CallTracker("end"), observed);
  if (failure) std::rethrow_exception(failure);
}

void Tracker::ReadRows(const std::vector<std::string>& rows, Observed& observed) {
  for (size_t first = 0; first + kRowWidth <= rows.size(); first += kRowWidth) {
    const std::string& tag = rows[first];
    const std::span<const std::string> fields(&rows[first + 1], kRowWidth - 1);
    if (tag == "read") observed.reads.insert(ReadDependency(fields, surroundings_));
    if (tag == "library") common_reads_.insert(ReadDependency(fields, surroundings_));
    if (tag == "untracked" && observed.untracked.empty()) observed.untracked = fields[0];
    if (tag == "shares") observed.shared_names.push_back(fields[0]);
    if (tag == "printed") AddPrinted(observed.printed, fields[0] == "2", fields[1]);
    if (tag == "search_path") observed.search_path = fields[0];
  }
}

}  // namespace ge
