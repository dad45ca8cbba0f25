#include "compiler/python/runtime_manager.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "compiler/python/bridge_loader.h"
#include "compiler/python/installation.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

// No destructor runs on any of this, so it is still there when the process exits.
std::mutex transition;
std::atomic<const GeBridgeTable*> ready_bridge = nullptr;
const GeBridgeTable* owned_bridge = nullptr;  // Set while an interpreter that we started runs.
std::atomic<bool> pristine = false;
bool finalised = false;
// Exit flushes stdout without its lock, and another thread's flush would print the text twice.
std::atomic<bool> exit_flushes = false;

// The living threads that have called Python. Exit takes its own thread off before any handler
// runs.
std::atomic<int> callers = 0;
struct Caller {
  Caller() { ++callers; }
  ~Caller() { --callers; }
};

// Another thread may be running a model's Python op, and then Python stays for it.
void EndPythonAtExit() {
  if (callers == 0 || ready_bridge == nullptr) return GePythonRuntimeManager::ShutdownProcess();
  try {
    GePythonRuntimeManager::Call("atexit", "_run_exitfuncs");
  } catch (const Error& error) {
    std::fprintf(stderr, "warning: %s\n", error.what());
  }
  exit_flushes = true;
}

template <class Function>
std::vector<std::string> Collect(Code code, Function function) {
  std::vector<std::string> results;
  const GeBridgeSink sink = {.state = &results, .add = [](void* state, GeBridgeBytes bytes) {
                               static_cast<std::vector<std::string>*>(state)->emplace_back(
                                   bytes.data, bytes.size);
                             }};
  if (function(sink) != 0) throw Error(code, "{}", results.back());
  return results;
}

const GeBridgeTable& StartInterpreter() {
  const PythonBuild python = AskPython(FindPython());
  const std::string bridge_path = FindBridge(python);
  LoadLibpython(python);
  const GeBridgeTable& bridge = LoadBridge(bridge_path);
  Collect(Code::kNoPython,
          [&](GeBridgeSink sink) { return bridge.start(python.executable.c_str(), sink); });
  owned_bridge = &bridge;
  pristine = true;
  std::atexit(EndPythonAtExit);
  return bridge;
}

}  // namespace

void GePythonRuntimeManager::EnsureReady() {
  if (ready_bridge != nullptr) return;
  const std::lock_guard lock(transition);
  if (ready_bridge != nullptr) return;
  if (finalised) {
    throw Error(Code::kNoPython,
                "Python has been shut down and cannot start twice in one process; call "
                "ShutdownProcess only after the last compile");
  }
  const GeBridgeTable& bridge =
      InterpreterIsRunning() ? LoadBridge(FindBridge(PythonInProcess())) : StartInterpreter();
  Collect(Code::kNoPython,
          [&](GeBridgeSink sink) { return bridge.import_package(PackageFolder().c_str(), sink); });
  ready_bridge = &bridge;
}

bool GePythonRuntimeManager::InterpreterIsRunning() {
  auto* is_initialized = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "Py_IsInitialized"));
  return is_initialized != nullptr && is_initialized() != 0;
}

bool GePythonRuntimeManager::InterpreterIsPristine() { return pristine || !InterpreterIsRunning(); }

void GePythonRuntimeManager::VouchForInterpreter() { pristine = true; }

std::vector<std::string> GePythonRuntimeManager::Call(const std::string& module,
                                                      const std::string& function,
                                                      const std::vector<std::string>& arguments,
                                                      PassContext* context) {
  thread_local const Caller caller;
  EnsureReady();
  const GeBridgeTable& bridge = *ready_bridge;
  std::vector<GeBridgeBytes> views;
  for (const std::string& argument : arguments) views.push_back({argument.data(), argument.size()});
  // Python has its own buffer; what it prints belongs after what we have.
  if (!exit_flushes) std::fflush(stdout);
  return Collect(Code::kPluginFailed, [&](GeBridgeSink sink) {
    return bridge.call(module.c_str(), function.c_str(), views.data(), views.size(), context, sink);
  });
}

void GePythonRuntimeManager::ShutdownProcess() {
  const GeBridgeTable* bridge = nullptr;
  {
    const std::lock_guard lock(transition);
    std::swap(bridge, owned_bridge);
    if (bridge == nullptr) return;
    ready_bridge = nullptr;
    finalised = true;
  }
  bridge->finalize();  // Unlocked, since an exit handler may call the compiler.
}

}  // namespace ge
