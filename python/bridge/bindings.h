// The parts of ge._bridge. Their stubs are in python/ge/_bridge.
#pragma once

#include <pybind11/pybind11.h>

namespace ge::bridge {

void BindValues(pybind11::module_& module);
void BindExprs(pybind11::module_& module);
void BindGraph(pybind11::module_& module);
void BindPasses(pybind11::module_& module);
void BindCompile(pybind11::module_& module);
void BindBodies(pybind11::module_& module);
void BindMessages(pybind11::module_& module);

}  // namespace ge::bridge
