// Before 3.14, a Python that is shutting down ends any other thread that asks for the GIL, with
// pthread_exit. That would unwind our frames, which aborts at a noexcept one and frees Python
// objects without the GIL at others. Such a thread is parked instead, as later Pythons do
// themselves.
//
// The linker's --wrap sends here each call of a function that takes the GIL or runs Python code,
// pybind11's included. python/CMakeLists.txt takes their names from this file.
#include <Python.h>

#include <type_traits>

#include "runtime_rt2/base/interruption.h"

namespace {

// Python's functions throw nothing, so only pthread_exit can unwind them. Catching that would abort
// a thread that is within another catch block.
struct ParkOnUnwinding {
  bool has_returned = false;
  ~ParkOnUnwinding() {
    if (!has_returned) rt2::ParkThisThread();
  }
};

template <class Call>
auto ParkIfEnded(const Call& call) {
  ParkOnUnwinding guard;
  if constexpr (std::is_void_v<decltype(call())>) {
    call();
    guard.has_returned = true;
  } else {
    const auto result = call();
    guard.has_returned = true;
    return result;
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-identifier-naming)
#define OMKIT_WRAP(name, parameters, ...)                                 \
  extern "C" decltype(name) __real_##name;                                \
  extern "C" auto __wrap_##name parameters->decltype(name(__VA_ARGS__)) { \
    return ParkIfEnded([&] { return __real_##name(__VA_ARGS__); });       \
  }

OMKIT_WRAP(PyEval_AcquireThread, (PyThreadState * state), state)
OMKIT_WRAP(PyEval_RestoreThread, (PyThreadState * state), state)
OMKIT_WRAP(PyImport_ImportModule, (const char* name), name)
OMKIT_WRAP(PyIter_Next, (PyObject * iterator), iterator)
OMKIT_WRAP(PyObject_Call, (PyObject * f, PyObject* args, PyObject* named), f, args, named)
OMKIT_WRAP(PyObject_CallObject, (PyObject * f, PyObject* args), f, args)
OMKIT_WRAP(PyObject_GetAttr, (PyObject * object, PyObject* name), object, name)
OMKIT_WRAP(PyObject_GetAttrString, (PyObject * object, const char* name), object, name)
OMKIT_WRAP(PyObject_Str, (PyObject * object), object)
#if PY_VERSION_HEX >= 0x030B0000
OMKIT_WRAP(PyObject_Vectorcall, (PyObject * f, PyObject* const* args, size_t n, PyObject* names), f,
           args, n, names)
#else
namespace ge {
// See wrapped_vectorcall.h.
PyObject* WrappedVectorcall(PyObject* f, PyObject* const* args, size_t n, PyObject* names) {
  return ParkIfEnded([&] { return PyObject_Vectorcall(f, args, n, names); });
}
}  // namespace ge
#endif

// These two would make a state for this thread in an interpreter that is gone.
extern "C" decltype(PyThreadState_New) __real_PyThreadState_New;
extern "C" PyThreadState* __wrap_PyThreadState_New(PyInterpreterState* interpreter) {
  if (Py_IsInitialized() == 0) rt2::ParkThisThread();
  return __real_PyThreadState_New(interpreter);
}

extern "C" decltype(PyGILState_Ensure) __real_PyGILState_Ensure;
extern "C" PyGILState_STATE __wrap_PyGILState_Ensure() {
  if (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) rt2::ParkThisThread();
  return ParkIfEnded(__real_PyGILState_Ensure);
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-identifier-naming)
