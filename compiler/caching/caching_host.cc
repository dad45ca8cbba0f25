#include "compiler/caching/caching_host.h"

#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "compiler/caching/cached_build.h"
#include "compiler/python/runtime_manager.h"

namespace ge {
namespace {

// Held by the build that uses Python's one tracker.
std::mutex tracker_mutex;

class Host final : public CachingHost {
 public:
  Host(std::unique_ptr<PluginHost> live, const cache::Flags& flags)
      : live_(std::move(live)), options_(cache::ParseOptions(flags)) {}

  std::vector<Registrations> Load(const std::vector<Plugin>& plugins) override {
    if (plugins.empty()) return {};
    if (!GePythonRuntimeManager::InterpreterIsPristine()) {
      bypass_ = "the compiler runs inside a Python program, whose state is unknown; use atc";
    } else if (options_.mode == cache::Mode::kOff) {
      GePythonRuntimeManager::Call("ge._tracking", "sort_listings");
    } else if (tracker_lock_.try_lock()) {
      return cached_.emplace(plugins, *live_, options_).registrations();
    } else {
      bypass_ = "another thread is compiling with plug-ins";
    }
    return live_->Load(plugins);
  }

  void NoteCustomOps(const std::string& signature) override {
    if (cached_) cached_->NoteCustomOps(signature);
  }

  void NoteModel(const Graph& graph) override {
    if (cached_) cached_->NoteModel(graph);
  }

  void RunPass(const Plugin& plugin, const PassRegistration& pass, PassContext& context) override {
    cached_ ? cached_->RunPass(plugin, pass, context) : live_->RunPass(plugin, pass, context);
  }

  std::string Query(const Plugin& plugin, std::string_view subject,
                    std::string_view request) override {
    if (cached_) return cached_->Query(plugin, subject, request);
    const std::pair key(plugin.path, std::string(request));
    if (!answers_.contains(key)) answers_.emplace(key, live_->Query(plugin, subject, request));
    return answers_.at(key);
  }

  std::vector<CacheNote> Finish() override {
    if (cached_) return cached_->Finish();
    if (bypass_.empty() || options_.mode == cache::Mode::kOff) return {};
    return {{"all plug-ins", {"uncacheable", bypass_}}};
  }

 private:
  std::unique_ptr<PluginHost> live_;
  cache::Options options_;
  std::unique_lock<std::mutex> tracker_lock_{tracker_mutex, std::defer_lock};
  std::optional<CachedBuild> cached_;
  std::string bypass_;  // Why the cache cannot be used.
  std::map<std::pair<std::string, std::string>, std::string> answers_;
};

}  // namespace

std::unique_ptr<CachingHost> NewCachingHost(std::unique_ptr<PluginHost> live,
                                            const cache::Flags& flags) {
  return std::make_unique<Host>(std::move(live), flags);
}

}  // namespace ge
