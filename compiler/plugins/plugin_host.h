// The seam between the compiler and Python. All that Python decides comes through a PluginHost, so
// the cache is a host that wraps the live one, and the compiler cannot tell them apart.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ge {

class PassContext;

// One .py file or package that discovery found.
struct Plugin {
  enum class Kind : uint8_t { kOps, kPasses };  // Which search path it was on.

  Kind kind;
  std::string path;
};

enum class PassStage : uint8_t {
  kBeforeInferShape,
  kAfterInferShape,
  kAfterBuiltinFusionPass,
  kAfterOriginGraphOptimize,
};

struct PassRegistration {
  std::string name;
  PassStage stage;
  bool cacheable = true;
};

// What importing a plug-in registered, in order. It is plain data, the same on every machine.
struct Registrations {
  std::vector<PassRegistration> passes;
  std::string ops;  // Prototypes, bodies and ONNX plug-ins, encoded by compiler/custom_ops.
};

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

  // Any other callback, such as infer_meta or the tracing of a body. The answer depends only on the
  // plug-in and the request; `subject` names the callback for the report, as in "infer_meta of
  // Rope".
  virtual std::string Query(const Plugin& plugin, std::string_view subject,
                            std::string_view request) = 0;
};

}  // namespace ge
