// The parts of acl._native.
#pragma once

#include <pybind11/pybind11.h>

namespace ge::pyacl {

// One for each of the modules of `acl`.
struct Modules {
  pybind11::module_ base, rt, mdl, media, util;
};

void BindFunctions(Modules& modules);
void BindCallbacks(Modules& modules);
void BindLending(Modules& modules);
void BindViews(Modules& modules);
void BindRunner(pybind11::module_& module);

}  // namespace ge::pyacl
