#pragma once

#include <pybind11/pybind11.h>

namespace ge::bridge {

// What ge.onnxruntime must know of a model and its flags to find an OM, without compiling.
void BindOmCache(pybind11::module_& module);

}  // namespace ge::bridge
