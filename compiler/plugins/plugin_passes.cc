#include "compiler/plugins/plugin_passes.h"

namespace ge {
namespace {

Phase PhaseOf(PassStage stage) {
  switch (stage) {
    case PassStage::kBeforeInferShape:
      return Phase::kBeforeInferShape;
    case PassStage::kAfterInferShape:
      return Phase::kAfterInferShape;
    case PassStage::kAfterBuiltinFusionPass:
      return Phase::kAfterBuiltinFusionPass;
    case PassStage::kAfterOriginGraphOptimize:
      break;
  }
  return Phase::kAfterOriginGraphOptimize;
}

}  // namespace

void AddPluginPasses(PluginHost& host, const Plugin& plugin, const Registrations& registrations,
                     PassRegistry& registry) {
  for (const PassRegistration& pass : registrations.passes) {
    registry.Add({.name = pass.name,
                  .phase = PhaseOf(pass.stage),
                  .origin = plugin.path,
                  .run = [&host, plugin, pass](PassContext& context) {
                    host.RunPass(plugin, pass, context);
                  }});
  }
}

}  // namespace ge
