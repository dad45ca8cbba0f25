#include "compiler/plugins/live_host.h"

#include <cstdio>
#include <exception>
#include <map>

#include "compiler/python/runtime_manager.h"

namespace ge {
namespace {

std::vector<std::string> CallHost(const std::string& function,
                                  const std::vector<std::string>& arguments,
                                  PassContext* context = nullptr) {
  return GePythonRuntimeManager::Call("ge._host", function, arguments, context);
}

// The reply holds the ops, then a name, a stage and a flag for each pass.
Registrations ReadRegistrations(const std::vector<std::string>& reply) {
  Registrations registrations = {.ops = reply.at(0)};
  for (size_t i = 1; i + 2 < reply.size(); i += 3) {
    registrations.passes.push_back({.name = reply[i],
                                    .stage = static_cast<PassStage>(std::stoi(reply[i + 1])),
                                    .cacheable = reply[i + 2] == "1"});
  }
  return registrations;
}

class LiveHost final : public PluginHost {
 public:
  ~LiveHost() override {
    // A model may be freed while Python shuts down, which unloads everything.
    if (!GePythonRuntimeManager::InterpreterIsRunning()) return;
    for (const auto& [path, registrations] : loaded_) {
      try {
        CallHost("unload", {path});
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
    CallHost("run_pass", {pass.name}, &context);
  }

  std::string Query(const Plugin& plugin, std::string_view /*subject*/,
                    std::string_view request) override {
    Import(plugin);
    return CallHost("query", {plugin.path, std::string(request)}).at(0);
  }

 private:
  const Registrations& Import(const Plugin& plugin) {
    if (const auto found = loaded_.find(plugin.path); found != loaded_.end()) return found->second;
    return loaded_.emplace(plugin.path, ReadRegistrations(CallHost("load", {plugin.path})))
        .first->second;
  }

  std::map<std::string, Registrations> loaded_;
};

}  // namespace

std::unique_ptr<PluginHost> NewLiveHost() { return std::make_unique<LiveHost>(); }

}  // namespace ge
