// The bridge's side of the function table.
#include <csignal>
#include <exception>
#include <optional>
#include <string_view>

#include "compiler/python/bridge_table.h"
#include "python/bridge/convert.h"
#include "python/bridge/graph_handle.h"
#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/base/text.h"

namespace ge::bridge {
namespace {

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

int Fail(GeBridgeSink sink, std::string_view message) {
  sink.add(sink.state, {message.data(), message.size()});
  return 1;
}

void FlushOutput() {
  for (const char* name : {"stdout", "stderr"}) {
    if (PyObject* stream = PySys_GetObject(name)) {
      const py::object flush = py::getattr(stream, "flush", py::none());
      Py_XDECREF(PyObject_CallObject(flush.ptr(), nullptr));
    }
    PyErr_Clear();  // A closed stream is the plug-in's own business.
  }
}

// Exceptions stop here.
template <class Body>
int WithGil(GeBridgeSink sink, Body body) noexcept {
  // At exit, Python itself stops a thread that runs its code.
  std::optional<rt2::Busy> in_python(false);
  const PyGILState_STATE gil = PyGILState_Ensure();
  int status = 0;
  try {
    body();
  } catch (const py::error_already_set& failure) {
    // Ctrl-C is not the plug-in's failure, and must reach the caller as itself.
    if (failure.matches(PyExc_KeyboardInterrupt)) {
      rt2::Interruptible::Interrupt(std::current_exception());
    }
    status = Fail(sink, DescribeFailure(failure));
  } catch (const std::exception& failure) {
    status = Fail(sink, failure.what());
  }
  FlushOutput();
  in_python.reset();
  PyGILState_Release(gil);
  return status;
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

int Start(const char* executable, GeBridgeSink sink) {
  struct sigaction interrupt;
  sigaction(SIGINT, nullptr, &interrupt);
  const PyStatus status = Initialize(executable);
  if (PyStatus_Exception(status) != 0) {
    return Fail(sink, rt2::Text("cannot start {}: {}; check PYTHONHOME and PYTHONPATH", executable,
                                status.err_msg != nullptr ? status.err_msg : "it exited"));
  }
  // The first import of this module takes over Ctrl-C, which would then not stop the compiler.
  Py_XDECREF(PyImport_ImportModule("_signal"));
  sigaction(SIGINT, &interrupt, nullptr);
  started_on_this_thread = true;
  PyEval_SaveThread();
  return 0;
}

int ImportPackage(const char* folder, GeBridgeSink sink) {
  return WithGil(sink, [&] {
    const py::dict names;
    names["folder"] = py::module_::import("os").attr("fsdecode")(py::bytes(folder));
    py::module_::import("builtins").attr("exec")(kImportPackage, names);
  });
}

void Deliver(py::handle result, GeBridgeSink sink) {
  if (py::isinstance<py::list>(result)) {
    for (const py::handle item : result) Deliver(item, sink);
  } else if (!result.is_none()) {
    const auto bytes = result.cast<std::string_view>();
    sink.add(sink.state, {bytes.data(), bytes.size()});
  }
}

int Call(const char* module, const char* function, const GeBridgeBytes* arguments,
         size_t argument_count, void* pass_context, GeBridgeSink sink) {
  return WithGil(sink, [&] {
    py::list values;
    std::optional<Loan> loan;
    if (pass_context != nullptr) {
      values.append(loan.emplace(*static_cast<PassContext*>(pass_context)).handle());
    }
    for (size_t i = 0; i < argument_count; ++i) {
      values.append(py::bytes(arguments[i].data, arguments[i].size));
    }
    Deliver(py::module_::import(module).attr(function)(*values), sink);
  });
}

void Finalize() {
  const PyGILState_STATE gil = PyGILState_Ensure();
  if (started_on_this_thread) {
    Py_FinalizeEx();
    return;
  }
  // On another thread Python would wait for ever for its main one, so do only what can be seen.
  PyRun_SimpleString("import atexit; atexit._run_exitfuncs()");
  FlushOutput();
  PyGILState_Release(gil);
}

}  // namespace
}  // namespace ge::bridge

extern "C" __attribute__((visibility("default"))) const GeBridgeTable kGeBridgeTable = {
    .version = ge::kBridgeVersion,
    .start = ge::bridge::Start,
    .import_package = ge::bridge::ImportPackage,
    .call = ge::bridge::Call,
    .finalize = ge::bridge::Finalize,
};
