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
std::atomic<const Bridge*> ready_bridge = nullptr;
const Bridge* owned_bridge = nullptr;  // Set while an interpreter that we started runs.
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
  GePythonRuntimeManager::Python().RunExitHandlers();
  exit_flushes = true;
}

const Bridge& StartInterpreter() {
  const PythonBuild python = AskPython(FindPython());
  const std::string bridge_path = FindBridge(python);
  LoadLibpython(python);
  const Bridge& bridge = LoadBridge(bridge_path);
  bridge.Start(python.executable);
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
  const Bridge& bridge =
      InterpreterIsRunning() ? LoadBridge(FindBridge(PythonInProcess())) : StartInterpreter();
  bridge.ImportPackage(PackageFolder());
  ready_bridge = &bridge;
}

bool GePythonRuntimeManager::InterpreterIsRunning() {
  auto* is_initialized = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "Py_IsInitialized"));
  return is_initialized != nullptr && is_initialized() != 0;
}

bool GePythonRuntimeManager::InterpreterIsPristine() { return pristine || !InterpreterIsRunning(); }

void GePythonRuntimeManager::VouchForInterpreter() { pristine = true; }

const Bridge& GePythonRuntimeManager::Python() {
  thread_local const Caller caller;
  EnsureReady();
  // Python has its own buffer; what it prints belongs after what we have.
  if (!exit_flushes) std::fflush(stdout);
  return *ready_bridge;
}

void GePythonRuntimeManager::ShutdownProcess() {
  const Bridge* bridge = nullptr;
  {
    const std::lock_guard lock(transition);
    std::swap(bridge, owned_bridge);
    if (bridge == nullptr) return;
    ready_bridge = nullptr;
    finalised = true;
  }
  bridge->Finalize();  // Unlocked, since an exit handler may call the compiler.
}

}  // namespace ge
