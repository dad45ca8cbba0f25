// Python's objects from addresses. Programs free memory that an array still views, and get away
// with it on Huawei's allocators, so it is kept here until the array has gone.
#include <acl/ops/acl_dvpp.h>
#include <pybind11/numpy.h>

#include <unordered_map>
#include <utility>

#include "python/acl/bindings.h"
#include "python/acl/calls.h"
#include "runtime_rt2/base/text.h"

namespace ge::pyacl {
namespace {

// Memory that arrays are views of. Freeing it takes effect when the last of them has gone.
struct Viewed {
  size_t views = 0;
  aclError (*pending_free)(void*) = nullptr;
};

// Guarded by the GIL, and never destroyed, as exit does not hold that.
std::unordered_map<void*, Viewed>& ViewedMemory() {
  static auto& memory = *new std::unordered_map<void*, Viewed>();
  return memory;
}

void EndView(void* address) {
  if (--ViewedMemory().at(address).views > 0) return;
  if (const auto free = ViewedMemory().extract(address).mapped().pending_free) free(address);
}

template <aclError (*kFree)(void*)>
aclError FreeAfterViews(void* address) {
  const auto found = ViewedMemory().find(address);
  if (found == ViewedMemory().end()) return kFree(address);
  return std::exchange(found->second.pending_free, kFree) == nullptr ? ACL_SUCCESS
                                                                     : ACL_ERROR_RT_PARAM_INVALID;
}

// ACL's memory is on a GPU when the run mode is ACL_HOST, but programs then read only host memory.
char* Readable(py::handle address) {
  auto* pointer = FromPython<char*>(address);
  if (pointer == nullptr) throw py::value_error("the address is 0");
  return pointer;
}

py::bytes BytesAt(py::handle address, py::handle size) {
  const auto count = FromPython<py::ssize_t>(size);
  if (count < 0) throw py::value_error(rt2::Text("the size is {}", count));
  return count == 0 ? py::bytes() : py::bytes(Readable(address), count);
}

py::array ArrayAt(py::handle address, py::handle shape, py::handle type_number) {
  const py::dtype dtype(FromPython<int>(type_number));
  if (std::string_view("biufc").find(dtype.kind()) == std::string_view::npos) {
    throw py::value_error(rt2::Text("NumPy's type {} is not one of numbers", dtype.num()));
  }
  std::vector<int64_t> dims = DimsFromPython(shape);
  void* const data = Readable(address);
  const py::capsule owner(data, EndView);
  ++ViewedMemory()[data].views;
  return {dtype, std::move(dims), data, owner};
}

}  // namespace

void BindViews(Modules& modules) {
  modules.util.def("ptr_to_bytes", BytesAt);
  modules.util.def("ptr_to_numpy", ArrayAt);
  Define(modules.rt, "free", FreeAfterViews<aclrtFree>);
  Define(modules.rt, "free_host", FreeAfterViews<aclrtFreeHost>);
  Define(modules.media, "dvpp_free", FreeAfterViews<acldvppFree>);
}

}  // namespace ge::pyacl
