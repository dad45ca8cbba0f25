// acl._native: the native half of acl and aclruntime. It reaches models only through libascendcl.
#include "python/acl/bindings.h"
#include "python/gil/without_gil.h"

PYBIND11_MODULE(_native, module) {
  using namespace ge::pyacl;
  ge::gil::ParkThreadsAtExit();
  Modules modules = {module.def_submodule("base"), module.def_submodule("rt"),
                     module.def_submodule("mdl"), module.def_submodule("media"),
                     module.def_submodule("util")};
  BindFunctions(modules);
  BindCallbacks(modules);
  BindLending(modules);
  BindViews(modules);
  BindRunner(module);
}
