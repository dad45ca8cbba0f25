#pragma once

#include "compiler/passes/registry.h"
#include "compiler/plugins/plugin_host.h"

namespace ge {

// Adds the passes that a plug-in registered. They run through `host`, which must outlive them.
void AddPluginPasses(PluginHost& host, const Plugin& plugin, const Registrations& registrations,
                     PassRegistry& registry);

}  // namespace ge
