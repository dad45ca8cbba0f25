// ge._bridge, the native layer under the ge package.
#include <exception>
#include <utility>

#include "python/bridge/bindings.h"
#include "python/bridge/convert.h"
#include "python/bridge/om_cache_bindings.h"
#include "runtime_rt2/base/error.h"

namespace ge::bridge {
namespace {

void TranslateError(std::exception_ptr failure) {
  try {
    std::rethrow_exception(std::move(failure));
  } catch (const rt2::Error& error) {
    if (error.code() == rt2::Code::kInvalidArgument) {
      return py::set_error(PyExc_ValueError, ToStr(error.what()));
    }
    py::set_error(py::module_::import("ge.error").attr("GeError"), ToStr(error.what()));
  }
}

}  // namespace

PYBIND11_MODULE(_bridge, module) {
  py::register_local_exception_translator(&TranslateError);
  BindValues(module);
  BindExprs(module);
  BindGraph(module);
  BindPasses(module);
  BindCompile(module);
  BindBodies(module);
  BindMessages(module);
  BindOmCache(module);
}

}  // namespace ge::bridge
