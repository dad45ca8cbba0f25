// Python functions that ACL calls.
#include <memory>
#include <utility>

#include "python/acl/bindings.h"
#include "python/acl/calls.h"

namespace ge::pyacl {
namespace {

// Once Python is shutting down, a callback is dropped. Asking for the GIL would park this thread,
// and with it a stream that a destructor may yet wait for.
bool PythonHasEnded() { return Py_IsInitialized() == 0; }

// No exception may cross the C library, so one is printed, as that of a thread is.
void CallAndReport(const py::object& function, const py::object& argument) {
  try {
    function(argument);
  } catch (py::error_already_set& error) {
    error.discard_as_unraisable(function);
  }
}

struct Callback {
  py::function function;
  py::object argument;
};

void RunCallback(void* data) {
  if (PythonHasEnded()) return;
  const py::gil_scoped_acquire acquired;
  const std::unique_ptr<Callback> callback(static_cast<Callback*>(data));
  CallAndReport(callback->function, callback->argument);
}

aclError LaunchCallback(py::function function, py::object argument, py::handle blocking,
                        py::handle stream) {
  auto callback = std::make_unique<Callback>(Callback{std::move(function), std::move(argument)});
  const aclError status =
      aclrtLaunchCallback(RunCallback, callback.get(), FromPython<aclrtCallbackBlockType>(blocking),
                          FromPython<aclrtStream>(stream));
  if (status == ACL_SUCCESS) std::ignore = callback.release();
  return status;
}

// Guarded by the GIL, and never destroyed, as exit does not hold that.
py::object& ExceptionCallback() {
  static auto& function = *new py::object();
  return function;
}

void RunExceptionCallback(aclrtExceptionInfo* info) {
  if (PythonHasEnded()) return;
  const py::gil_scoped_acquire acquired;
  const py::object function = ExceptionCallback();  // It may replace itself.
  if (!function.is_none()) CallAndReport(function, ToPython(info));
}

aclError SetExceptionInfoCallback(const py::object& function) {
  ExceptionCallback() = function.is_none() ? function : py::function(function);
  return aclrtSetExceptionInfoCallback(function.is_none() ? nullptr : RunExceptionCallback);
}

}  // namespace

void BindCallbacks(Modules& modules) {
  modules.rt.def("launch_callback", LaunchCallback);
  modules.rt.def("set_exception_info_callback", SetExceptionInfoCallback);
}

}  // namespace ge::pyacl
