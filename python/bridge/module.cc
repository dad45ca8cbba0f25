// ge._bridge, the native layer under the ge package.
#include <pybind11/pybind11.h>

PYBIND11_MODULE(_bridge, module) { module.doc() = "The native layer of the ge package."; }
