// The bridge's side of the compiler's calls into Python.
#include <csignal>
#include <exception>
#include <optional>
#include <string_view>

#include "compiler/python/messages.h"
#include "python/bridge/convert.h"
#include "python/bridge/graph_handle.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/host_calls.h"
#include "runtime_rt2/base/interruption.h"

namespace ge::bridge {
namespace {

using rt2::Code;
using rt2::Error;

// Runs with the package's folder, which need not be on sys.path and must not be put there: its
// neighbours may belong to another environment.
constexpr const char* kImportPackage = R"(
import importlib.util, sys
if "ge" not in sys.modules:
    spec = importlib.util.spec_from_file_location("ge", folder + "/__init__.py")
    sys.modules["ge"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["ge"])
import ge._bridge
)";

thread_local bool started_on_this_thread = false;

void FlushOutput() {
  for (const char* name : {"stdout", "stderr"}) {
    if (PyObject* stream = PySys_GetObject(name)) {
      const py::object flush = py::getattr(stream, "flush", py::none());
      Py_XDECREF(PyObject_CallObject(flush.ptr(), nullptr));
    }
    PyErr_Clear();  // A closed stream is the plug-in's own business.
  }
}

// The GIL for one call, after which Python's output is flushed.
class Entered {
 public:
  Entered() = default;
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() {
    FlushOutput();
    in_python_.reset();
    PyGILState_Release(gil_);
  }

 private:
  // At exit, Python itself stops a thread that runs its code.
  std::optional<rt2::Busy> in_python_{false};
  PyGILState_STATE gil_ = PyGILState_Ensure();
};

// No Python object outlives the GIL, not even in an exception.
template <class Body>
auto WithGil(Body body, Code code = Code::kPluginFailed) {
  const Entered entered;
  try {
    return body();
  } catch (const py::error_already_set& failure) {
    // Ctrl-C is not the plug-in's failure, and must reach the caller as itself.
    if (failure.matches(PyExc_KeyboardInterrupt)) {
      rt2::Interruptible::Interrupt(std::current_exception());
    }
    throw Error(code, "{}", DescribeFailure(failure));
  } catch (const std::exception& failure) {
    throw Error(code, "{}", failure.what());
  }
}

// For a model's ops, which an ACL stream may run while Python ends. Python's own threads go on
// until it stops them.
template <class Body>
auto WithGilUnlessEnded(Body body) {
  if (PyGILState_GetThisThreadState() != nullptr) return WithGil(body);
  const rt2::HostCall entry;
  if (!entry.is_allowed()) {
    throw Error(Code::kNoPython, "Python is shutting down; synchronise the stream before the end");
  }
  return WithGil(body);
}

py::object Function(const char* module, const char* name) {
  return py::module_::import(module).attr(name);
}

PyStatus Initialize(const char* executable) {
  PyPreConfig early;
  PyPreConfig_InitPythonConfig(&early);
  early.configure_locale = 0;
  early.utf8_mode = 1;
  PyStatus status = Py_PreInitialize(&early);
  if (PyStatus_Exception(status) != 0) return status;

  PyConfig config;
  PyConfig_InitPythonConfig(&config);
  config.configure_c_stdio = 0;
  config.install_signal_handlers = 0;
  // The order of a set of strings must be the same in every build.
  config.use_hash_seed = 1;
  config.hash_seed = 0;
  status = PyConfig_SetBytesString(&config, &config.executable, executable);
  if (PyStatus_Exception(status) == 0) status = Py_InitializeFromConfig(&config);
  PyConfig_Clear(&config);
  return status;
}

class PythonBridge final : public Bridge {
 public:
  void Start(const std::string& executable) const override {
    struct sigaction interrupt;
    sigaction(SIGINT, nullptr, &interrupt);
    const PyStatus status = Initialize(executable.c_str());
    if (PyStatus_Exception(status) != 0) {
      throw Error(Code::kNoPython, "cannot start {}: {}; check PYTHONHOME and PYTHONPATH",
                  executable, status.err_msg != nullptr ? status.err_msg : "it exited");
    }
    // The first import of this module takes over Ctrl-C, which would then not stop the compiler.
    Py_XDECREF(PyImport_ImportModule("_signal"));
    sigaction(SIGINT, &interrupt, nullptr);
    // Python code counts on an exception from a broken pipe.
    struct sigaction broken_pipe;
    sigaction(SIGPIPE, nullptr, &broken_pipe);
    if (broken_pipe.sa_handler == SIG_DFL) std::signal(SIGPIPE, SIG_IGN);
    started_on_this_thread = true;
    PyEval_SaveThread();
  }

  void ImportPackage(const std::string& folder) const override {
    const auto import = [&] {
      const py::dict names;
      names["folder"] = PathToStr(folder);
      Function("builtins", "exec")(kImportPackage, names);
    };
    WithGil(import, Code::kNoPython);
  }

  void Finalize() const override {
    // On another thread Python would wait for ever for its main one, so do only what can be seen.
    if (!started_on_this_thread) return RunExitHandlers();
    PyGILState_Ensure();
    Py_FinalizeEx();
  }

  void RunExitHandlers() const override {
    const Entered entered;
    PyRun_SimpleString("import atexit; atexit._run_exitfuncs()");
  }

  std::string Executable() const override {
    return WithGil([] { return PathFromStr(Function("sys", "executable")); });
  }

  bool ProgramHas(Plugin::Kind kind) const override {
    return WithGil([&] { return Function("ge._host", "program_has")(kind).cast<bool>(); });
  }

  Registrations Load(const std::string& plugin) const override {
    return WithGil(
        [&] { return Function("ge._host", "load")(PathToStr(plugin)).cast<Registrations>(); });
  }

  void Unload(const std::string& plugin) const override {
    WithGil([&] { Function("ge._host", "unload")(PathToStr(plugin)); });
  }

  void RunPass(const std::string& name, PassContext& context) const override {
    WithGil([&] {
      const Loan loan(context);
      Function("ge._host", "run_pass")(loan.handle(), name);
    });
  }

  std::string Query(std::string_view request) const override {
    return WithGil(
        [&] { return Function("ge._queries", "query")(py::bytes(request)).cast<std::string>(); });
  }

  int64_t BindOp(std::string_view description) const override {
    return WithGilUnlessEnded(
        [&] { return Function(kOps, "bind")(py::bytes(description)).cast<int64_t>(); });
  }

  std::string CallOp(int64_t op, std::string_view tensors) const override {
    return WithGilUnlessEnded(
        [&] { return Function(kOps, "call")(op, py::bytes(tensors)).cast<std::string>(); });
  }

  void ReleaseOp(int64_t op) const override {
    WithGilUnlessEnded([&] { Function(kOps, "release")(op); });
  }

  void PrepareInterpreter() const override {
    WithGil([] { Function(kTracking, "prepare")(); });
  }

  void StartTracking(const std::vector<Anchor>& anchors) const override {
    WithGil([&] { Function(kTracking, "start")(anchors); });
  }

  void ReportLeftovers() const override {
    WithGil([] { Function("ge._tracking.leftovers", "report")(); });
  }

 private:
  static constexpr const char* kOps = "ge.custom_op._execute";
  static constexpr const char* kTracking = "ge._tracking";
};

constexpr PythonBridge kBridge;

}  // namespace
}  // namespace ge::bridge

extern "C" __attribute__((visibility("default"))) const ge::BridgeExport kGeBridgeTable = {
    .version = ge::kBridgeVersion,
    .bridge = &ge::bridge::kBridge,
};
