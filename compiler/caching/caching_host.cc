#include "compiler/caching/caching_host.h"

#include <chrono>
#include <optional>
#include <set>
#include <utility>

#include "compiler/caching/cached_host.h"
#include "compiler/caching/receipt.h"
#include "compiler/caching/summary.h"
#include "compiler/plugins/live_host.h"
#include "compiler/python/runtime_manager.h"
#include "compiler/report/dumps.h"
#include "runtime_rt2/base/file.h"

namespace ge {
namespace {

class Host final : public CachingHost {
 public:
  Host(const std::vector<Plugin>& plugins, const cache::Flags& flags)
      : options_(cache::ParseOptions(flags)), receipt_path_(flags.cache_receipt) {
    if (plugins.empty()) return;
    const bool is_ours = GePythonRuntimeManager::InterpreterIsPristine();
    if (options_.mode == cache::Mode::kOff) {
      if (is_ours) GePythonRuntimeManager::Python().PrepareInterpreter();
    } else if (!is_ours) {
      bypass_ = {{"all plug-ins", false, CacheOutcome::Result::kUncacheable,
                  "the compiler runs inside a Python program, whose state is unknown; use atc"}};
    } else {
      BuildKey key(plugins, rt2::Environment("PYTHONPATH"), cache()->checker());
      build_.emplace(CachedBuild{*cache(), std::move(key), answers_});
      cached_ = NewReplayingHost(*build_);
    }
  }

  void StartAgain(const CacheMiss& miss) {
    registrations_.reset();
    answers_.clear();
    for (const CacheOutcome& outcome : others_) noted_before_.insert(outcome.subject);
    build_->model = {};
    cached_ = NewRecordingHost(*build_, *live_, miss);
  }

  std::vector<Registrations> Load(const std::vector<Plugin>& plugins) override {
    if (!registrations_) registrations_ = host().Load(plugins);
    return *registrations_;
  }

  void NoteCustomOps(const std::string& signature) override {
    if (build_) build_->custom_ops = cache::Sha256(signature);
  }

  // It only spreads models over records; each pass's address has the whole structure.
  void NoteModel(const Graph& graph) override {
    if (!build_ || build_->model != cache::Digest()) return;
    cache::Hasher outline;
    for (const Node* node : graph.Nodes()) outline.Add(node->type()).Add(node->name());
    for (const Node* input : graph.InputNodes()) outline.Add(ToString(input->output()->type()));
    build_->model = outline.Finish();
  }

  void RunPass(const Plugin& plugin, const PassRegistration& pass, PassContext& context) override {
    host().RunPass(plugin, pass, context);
  }

  std::string Query(const Plugin& plugin, std::string_view subject,
                    std::string_view request) override {
    const std::string digest(cache::Sha256(request).view());
    if (!answers_.contains(digest))
      answers_.emplace(digest, host().Query(plugin, subject, request));
    return answers_.at(digest);
  }

  std::string Remember(const CachedWork& work) override {
    if (work.calls_plugins && cached_ != nullptr) return cached_->Remember(work);
    if (work.calls_plugins || cache() == nullptr) return work.run().bytes;
    cache::Lookup lookup = cache_->Find(work.key, work.key);
    if (lookup.manifest != nullptr) {
      Note(
          {.subject = work.subject, .saved_seconds = DecodeDetails(lookup.answer.details).seconds});
      return std::move(lookup.answer.payload);
    }
    const auto start = std::chrono::steady_clock::now();
    CachedWork::Result result = work.run();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    cache::Entry entry = {.holds_weights = result.holds_weights};
    entry.answers[work.key] = {Encode(CallbackDetails{.seconds = time.count()}), result.bytes};
    cache_->Store(work.key, entry);
    Note({work.subject, false, CacheOutcome::Result::kMiss,
          lookup.why_not.empty() ? work.subject + " is new to the cache" : lookup.why_not});
    return std::move(result.bytes);
  }

  cache::Cache* cache() override {
    if (options_.mode == cache::Mode::kOff) return nullptr;
    if (!cache_)
      cache_.emplace(options_, [this](const std::string& text) { warnings_.push_back(text); });
    return &*cache_;
  }

  void Note(CacheOutcome outcome) override {
    if (!noted_before_.contains(outcome.subject)) others_.push_back(std::move(outcome));
  }

  std::vector<CacheOutcome> Finish() override {
    if (!cache_) return bypass_;
    std::vector<CacheOutcome> outcomes = cached_ != nullptr ? cached_->Finish() : bypass_;
    outcomes.insert(outcomes.end(), others_.begin(), others_.end());
    cache_->Flush(CountersOf(outcomes));
    if (!receipt_path_.empty() && build_ && build_->reads)
      rt2::WriteFileAtomically(receipt_path_, MakeReceipt(build_->build_key, *build_->reads));
    for (const std::string& text : warnings_) PrintLine("Warning: " + text + ".");
    PrintLine(SummaryLine(outcomes));
    return Merged(outcomes);
  }

 private:
  PluginHost& host() { return cached_ != nullptr ? *cached_ : *live_; }

  cache::Options options_;
  std::string receipt_path_;
  std::unique_ptr<PluginHost> live_ = NewLiveHost();
  std::optional<std::vector<Registrations>> registrations_;
  StringMap answers_;
  std::vector<std::string> warnings_;  // A second start must not drop them.
  std::vector<CacheOutcome> bypass_;
  std::vector<CacheOutcome> others_;
  std::set<std::string> noted_before_;  // What the first start stored is no hit of the second.
  std::optional<cache::Cache> cache_;
  std::optional<CachedBuild> build_;
  std::unique_ptr<CachedHost> cached_;
};

}  // namespace

void WithCachingHost(const std::vector<Plugin>& plugins, const cache::Flags& flags,
                     const std::function<void(CachingHost&)>& compile) {
  Host host(plugins, flags);
  const int first_dump = GraphDumper::next_number;
  try {
    return compile(host);
  } catch (const CacheMiss& miss) {
    host.StartAgain(miss);
  }
  GraphDumper::next_number = first_dump;
  compile(host);
}

}  // namespace ge
