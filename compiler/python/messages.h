// All that passes between the compiler and Python. python/bridge/message_bindings.cc gives Python
// these same types, and ge/_host.py answers the calls. Any change here raises kBridgeVersion.
// What is bytes here, since it is stored, is declared in compiler/custom_ops/op_messages.h.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/manifest/manifest.h"

namespace ge {

class PassContext;

inline constexpr uint32_t kBridgeVersion = 2;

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

// A folder that lies elsewhere on another machine, but has the same label there.
struct Anchor {
  enum class Kind : uint8_t { kPlugin, kPythonPath, kWorkingFolder, kSite, kInstallation };

  Kind kind;
  std::string label;
  std::string folder;
};

// Whose work a thread is doing, which decides what the cache's tracker makes of it.
enum class Actor : uint8_t {
  kCompiler,  // Nothing counts.
  kLibrary,   // The import of a known library: its reads count, and its probing of the host not.
  kPlugin,
};

// A file or variable that Python is about to read.
struct Read {
  cache::Dependency::Kind kind;
  std::string name;  // A path or a variable.
  std::string detail;
  // Where it is known how a path was built: each anchor's label, with the path from there.
  std::vector<std::pair<std::string, std::string>> routes;
};

// The calls into Python. Each takes the GIL, and throws Error(kPluginFailed) with the traceback if
// Python raises. The empty path stands for the running program.
class Bridge {
 public:
  // Starts the interpreter that is installed as `executable`. These two throw Error(kNoPython).
  virtual void Start(const std::string& executable) const = 0;
  // Imports the ge package that lies in `folder`, unless the interpreter has it already.
  virtual void ImportPackage(const std::string& folder) const = 0;
  virtual void Finalize() const = 0;  // Ends what Start started.
  virtual void RunExitHandlers() const = 0;
  virtual std::string Executable() const = 0;

  virtual bool ProgramHas(Plugin::Kind kind) const = 0;
  virtual Registrations Load(const std::string& plugin) const = 0;
  virtual void Unload(const std::string& plugin) const = 0;
  virtual void RunPass(const std::string& name, PassContext& context) const = 0;
  virtual std::string Query(std::string_view request) const = 0;

  // For an op that runs in Python: a handle, a call with tensors, and the handle's end.
  virtual int64_t BindOp(std::string_view description) const = 0;
  virtual std::string CallOp(int64_t op, std::string_view tensors) const = 0;
  virtual void ReleaseOp(int64_t op) const = 0;

  // What plug-ins meet with the cache on or off, so that it makes no difference to them.
  virtual void PrepareInterpreter() const = 0;
  virtual void StartTracking(const std::vector<Anchor>& anchors) const = 0;
  virtual void ReportLeftovers() const = 0;  // What could still act after the last hook.

 protected:
  ~Bridge() = default;
};

// The bridge is built for each Python ABI, loaded at run time, and exports one of these.
struct BridgeExport {
  uint32_t version;
  const Bridge* bridge;
};
inline constexpr const char* kBridgeSymbol = "kGeBridgeTable";

}  // namespace ge
