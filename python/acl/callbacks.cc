// Python functions that ACL calls.
#include <acl/omkit.h>

#include <memory>
#include <utility>

#include "python/acl/bindings.h"
#include "python/acl/calls.h"
#include "runtime_rt2/base/host_calls.h"

namespace ge::pyacl {
namespace {

template <class Call>
void UnlessEnded(const Call& call) {
  const rt2::HostCall entry;
  if (!entry.is_allowed() || Py_IsInitialized() == 0) return;
  const py::gil_scoped_acquire acquired;
  call();
}

// A destructor may yet wait for a stream, so none may depend on Python from here on.
void EndCallbacks() {
  const py::gil_scoped_release released;
  rt2::EndHostCalls();
  omkitRtStopWaitingForCallbacks();
}

// Exit handlers may need callbacks, and atexit lets go of its arguments when all of them have run.
// It also does that in the children of multiprocessing, where none has.
void EndCallbacksAfterExitHandlers() {
  static bool is_exiting = false;
  const py::capsule last(+[] {
    if (is_exiting) EndCallbacks();
  });
  const py::cpp_function note_exit([](py::handle /*last*/) { is_exiting = true; });
  py::module_::import("atexit").attr("register")(note_exit, last);
}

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
  UnlessEnded([&] {
    const std::unique_ptr<Callback> callback(static_cast<Callback*>(data));
    CallAndReport(callback->function, callback->argument);
  });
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
  UnlessEnded([&] {
    const py::object function = ExceptionCallback();  // It may replace itself.
    if (!function.is_none()) CallAndReport(function, ToPython(info));
  });
}

aclError SetExceptionInfoCallback(const py::object& function) {
  ExceptionCallback() = function.is_none() ? function : py::function(function);
  return aclrtSetExceptionInfoCallback(function.is_none() ? nullptr : RunExceptionCallback);
}

}  // namespace

void BindCallbacks(Modules& modules) {
  EndCallbacksAfterExitHandlers();
  modules.rt.def("launch_callback", LaunchCallback);
  modules.rt.def("set_exception_info_callback", SetExceptionInfoCallback);
}

}  // namespace ge::pyacl
