#include "compiler/plugins/live_host.h"

#include <atomic>
#include <cstdio>
#include <exception>
#include <map>

#include "compiler/python/runtime_manager.h"

namespace ge {
namespace {

std::atomic<int> hosts_used = 0;

const Bridge& Python() { return GePythonRuntimeManager::Python(); }

class LiveHost final : public PluginHost {
 public:
  ~LiveHost() override {
    // A model may be freed while Python shuts down, which unloads everything.
    if (!GePythonRuntimeManager::InterpreterIsRunning()) return;
    for (const auto& [path, registrations] : loaded_) {
      try {
        Python().Unload(path);
      } catch (const std::exception& error) {
        std::fprintf(stderr, "warning: cannot unload %s: %s\n", path.c_str(), error.what());
      }
    }
  }

  std::vector<Registrations> Load(const std::vector<Plugin>& plugins) override {
    std::vector<Registrations> all;
    for (const Plugin& plugin : plugins) all.push_back(Import(plugin));
    return all;
  }

  void RunPass(const Plugin& plugin, const PassRegistration& pass, PassContext& context) override {
    Import(plugin);
    Python().RunPass(pass.name, context);
  }

  std::string Query(const Plugin& plugin, std::string_view /*subject*/,
                    std::string_view request) override {
    Import(plugin);
    return Python().Query(request);
  }

 private:
  const Registrations& Import(const Plugin& plugin) {
    if (const auto found = loaded_.find(plugin.path); found != loaded_.end()) return found->second;
    if (loaded_.empty()) ++hosts_used;
    return loaded_.emplace(plugin.path, Python().Load(plugin.path)).first->second;
  }

  std::map<std::string, Registrations> loaded_;
};

}  // namespace

int LiveHostsUsed() { return hosts_used; }

std::unique_ptr<PluginHost> NewLiveHost() { return std::make_unique<LiveHost>(); }

}  // namespace ge
