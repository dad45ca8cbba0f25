#pragma once

#include <memory>

#include "compiler/plugins/plugin_host.h"

namespace ge {

// The host that really runs Python. It starts Python at the first callback, not before, and imports
// a plug-in that Load has not been given when it is first needed. Destroying it unloads its
// plug-ins, so the next compile reads their files again.
std::unique_ptr<PluginHost> NewLiveHost();

// How many have imported a plug-in in this process. Each may have left state in the interpreter.
int LiveHostsUsed();

}  // namespace ge
