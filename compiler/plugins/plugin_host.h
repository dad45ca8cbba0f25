// The seam between the compiler and Python. All that Python decides comes through a PluginHost, so
// the cache is a host that wraps the live one, and the compiler cannot tell them apart.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/python/messages.h"

namespace ge {

// One compile's view of its plug-ins. A failure in one is an Error(kPluginFailed) with the
// traceback.
class PluginHost {
 public:
  virtual ~PluginHost() = default;

  // Imports the plug-ins in order, and returns what each registered.
  virtual std::vector<Registrations> Load(const std::vector<Plugin>& plugins) = 0;

  // Runs a fresh instance of the pass. The context holds the graph, its journal and the fuse
  // report.
  virtual void RunPass(const Plugin& plugin, const PassRegistration& pass,
                       PassContext& context) = 0;

  // Any other callback, such as infer_meta or the tracing of a body. `subject` names it for the
  // report, as in "infer_meta of Rope".
  virtual std::string Query(const Plugin& plugin, std::string_view subject,
                            std::string_view request) = 0;
};

}  // namespace ge
