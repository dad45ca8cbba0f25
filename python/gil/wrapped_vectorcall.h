// In Python 3.10, the function through which pybind11 calls Python is inline, so the linker cannot
// wrap it for ended_threads.cc. There, each source of a module begins with this file.
#pragma once

#include <Python.h>

namespace ge {
PyObject* WrappedVectorcall(PyObject* f, PyObject* const* args, size_t n, PyObject* names);
}  // namespace ge

#define PyObject_Vectorcall ge::WrappedVectorcall  // NOLINT(readability-identifier-naming)
