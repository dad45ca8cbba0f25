#include <algorithm>
#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "compiler/caching/cached_host.h"
#include "compiler/caching/key_chain.h"
#include "compiler/caching/tracker.h"
#include "compiler/caching/weight_count.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using cache::Digest;
using Clock = std::chrono::steady_clock;
using Result = CacheOutcome::Result;

// A build that computed more leaves the machine only with --share_weights.
constexpr size_t kMaxWeightsToShare = size_t{64} << 10;

struct Callback {
  CacheOutcome outcome;
  Digest request;
  CallbackDetails details;
  std::string payload;
  size_t weight_bytes = 0;
};

class RecordingHost final : public CachedHost {
 public:
  RecordingHost(CachedBuild& build, PluginHost& live, CacheMiss miss)
      : build_(build), live_(live), miss_(std::move(miss)) {}

  std::vector<Registrations> Load(const std::vector<Plugin>& plugins) override {
    callbacks_.push_back({{kImportSubject}});
    tracker_.emplace(build_.cache.checker(), build_.build_key.anchors());
    callbacks_.back().details.seconds = SecondsSince(start_);
    std::vector<Registrations> all;
    for (const Plugin& plugin : plugins) {
      Run(plugin, [&] { all.push_back(std::move(live_.Load({plugin}).at(0))); });
      callbacks_.back().weight_bytes += WeightBytesInAnswer(all.back().ops);
    }
    callbacks_.back().payload = Encode(all);
    return all;
  }

  void RunPass(const Plugin& plugin, const PassRegistration& pass, PassContext& context) override {
    if (untracked_.empty()) input_.Update(context);
    tracker_->WatchConstants(input_.constants(), callbacks_.size());
    Callback& callback =
        callbacks_.emplace_back(Callback{{pass.name, true}, build_.Request(input_.request())});
    Run(plugin, [&] {
      if (!pass.cacheable)
        tracker::NoteUntracked(pass.name + " is registered with cacheable=False");
      live_.RunPass(plugin, pass, context);
      if (tracker::CurrentActor() == Actor::kCompiler) return;
      PassRecord record = RecordPass(context, *input_.constants());
      callbacks_.back().weight_bytes +=
          record.weights.size() + WeightBytesInAttrs(context.rewriter().journal());
      callback.payload = Encode(std::move(record));
    });
    for (const std::string& key : context.options_read()) {
      callback.details.options[key] = OptionDigest(context.options(), key);
    }
  }

  std::string Query(const Plugin& plugin, std::string_view subject,
                    std::string_view request) override {
    const Digest digest = cache::Sha256(request);
    const bool is_nested = depth_ > 0;
    if (!is_nested) callbacks_.push_back({{std::string(subject)}, build_.Request(digest)});
    std::string answer;
    Run(plugin, [&] { answer = live_.Query(plugin, subject, request); });
    callbacks_.back().weight_bytes += WeightBytesInAnswer(answer);
    Callback& callback = callbacks_.back();
    return (is_nested ? callback.details.answers[std::string(digest.view())] : callback.payload) =
               answer;
  }

  std::string Remember(const CachedWork& work) override {
    callbacks_.push_back({{work.subject}, build_.Request(cache::Sha256(work.key.view()))});
    const Clock::time_point start = Clock::now();
    ++depth_;  // Its queries are a part of it.
    CachedWork::Result result;
    try {
      result = work.run();
    } catch (...) {
      GiveUp(work.subject + " failed");
      throw;
    }
    --depth_;
    Callback& callback = callbacks_.back();
    callback.details.seconds = SecondsSince(start);
    if (result.holds_weights) callback.weight_bytes += kMaxWeightsToShare + 1;
    return callback.payload = std::move(result.bytes);
  }

  std::vector<CacheOutcome> Finish() override {
    tracker::Observations observations = tracker_->Finish();
    Collect(observations, "a plug-in");
    if (untracked_.empty()) {
      build_.cache.checker().Invalidate();
      const std::string change = build_.cache.checker().FirstChange(observations.reads);
      change.empty() ? Store(observations) : GiveUp(change + " during the build");
    }
    std::vector<CacheOutcome> outcomes;
    for (Callback& callback : callbacks_) {
      if (callback.outcome.result != Result::kUncacheable) {
        callback.outcome.result = Result::kMiss;
        callback.outcome.reason = untracked_.empty() ? miss_.reason : "";
      }
      outcomes.push_back(std::move(callback.outcome));
    }
    return outcomes;
  }

 private:
  static double SecondsSince(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  // Runs a hook, and adds its time and what it printed to the last callback.
  void Run(const Plugin& plugin, const std::function<void()>& hook) {
    const Clock::time_point start = Clock::now();
    const std::string name = std::filesystem::path(plugin.path).filename();
    ++depth_;
    try {
      Collect(tracker_->Watch(hook), name);
    } catch (...) {
      --depth_;
      // The caller may pass over the error, and act on it.
      GiveUp(name + ": it failed");
      throw;
    }
    if (--depth_ == 0) callbacks_.back().details.seconds += SecondsSince(start);
  }

  void Collect(const tracker::Observations& observations, const std::string& culprit) {
    if (!observations.untracked.empty())
      GiveUp(rt2::Text("{}: {}", culprit, observations.untracked));
    for (const Printed& piece : observations.printed) {
      callbacks_.back().weight_bytes += WeightBytesInText(piece.bytes);
      callbacks_.back().details.printed.push_back(piece);
    }
  }

  void GiveUp(const std::string& reason) {
    if (!untracked_.empty()) return;
    callbacks_.back().outcome.result = Result::kUncacheable;
    callbacks_.back().outcome.reason = untracked_ = reason;
  }

  // Both entries get all that was read: a thread may have read it long before a hook took it.
  void Store(tracker::Observations& observations) {
    for (const auto& [index, constants] : observations.constants) {
      for (const auto& [id, tensor] : constants) {
        callbacks_[index].details.constants[std::to_string(id)] = ConstantDigest(tensor);
      }
    }
    KeyChain chain(build_.build_key.digest());
    std::map<Digest, cache::Entry> entries;
    size_t weight_bytes = 0;
    for (Callback& callback : callbacks_) {
      chain.Append(callback.request, callback.outcome.is_pass ? &build_.model : nullptr);
      build_.build_key.PinFoldersIn(callback.payload, observations.reads);
      cache::Entry& entry = entries[chain.key()];
      entry.answers[chain.input()] = {Encode(callback.details), std::move(callback.payload)};
      weight_bytes += callback.weight_bytes;
      entry.holds_weights = weight_bytes > kMaxWeightsToShare;
      chain.NoteReads(callback.details);
    }
    if (miss_.key != build_.build_key.digest()) entries.erase(build_.build_key.digest());
    for (auto& [key, entry] : entries) {
      entry.manifest = observations.reads;
      build_.cache.Store(key, entry);
    }
    build_.build_key.SaveNotes(build_.cache);
    build_.reads = std::move(observations.reads);
  }

  CachedBuild& build_;
  PluginHost& live_;
  CacheMiss miss_;
  Clock::time_point start_ = Clock::now();
  std::optional<tracker::Recording> tracker_;
  PassInput input_;
  std::vector<Callback> callbacks_;  // Those that no other encloses.
  int depth_ = 0;
  std::string untracked_;
};

}  // namespace

std::unique_ptr<CachedHost> NewRecordingHost(CachedBuild& build, PluginHost& live, CacheMiss miss) {
  return std::make_unique<RecordingHost>(build, live, std::move(miss));
}

}  // namespace ge
