#include "python/acl/calls.h"

#include <algorithm>
#include <span>
#include <stdexcept>

#include "runtime_rt2/base/text.h"

namespace ge::pyacl {
namespace {

using rt2::Text;
using namespace py::literals;

py::object Owned(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

template <class T>
py::list ListOf(const T* values, size_t count) {
  py::list list;
  for (const T& value : std::span(values, count)) list.append(value);
  return list;
}

}  // namespace

uint64_t Bits(py::handle number, size_t bytes) {
  const py::object index = Owned(PyNumber_Index(number.ptr()));
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(index.ptr(), &overflow);
  if (bytes == sizeof(uint64_t) && overflow >= 0) {
    const uint64_t bits = overflow == 0 ? value : PyLong_AsUnsignedLongLong(index.ptr());
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    return bits;
  }
  if (overflow == 0) {
    const int64_t end = int64_t{1} << (8 * bytes);
    if (-end / 2 <= value && value < end) return value;
  }
  throw std::overflow_error(
      Text("{} does not fit in {} bits", std::string(py::str(index)), 8 * bytes));
}

std::vector<int64_t> DimsFromPython(py::handle sequence) {
  std::vector<int64_t> dims;
  for (const py::handle size : sequence) dims.push_back(FromPython<int64_t>(size));
  return dims;
}

py::object ToPython(std::string_view text) {
  return Owned(PyUnicode_DecodeFSDefaultAndSize(text.data(), text.size()));
}

py::object ToPython(const char* text) {
  return text == nullptr ? py::none() : ToPython(std::string_view(text));
}

py::object ToPython(const aclmdlIODims& dims) {
  return py::dict("name"_a = ToPython(dims.name), "dimCount"_a = dims.dimCount,
                  "dims"_a = ListOf(dims.dims, std::min<size_t>(dims.dimCount, ACL_MAX_DIM_CNT)));
}

py::object ToPython(const aclmdlBatch& batches) {
  return py::dict("batchCount"_a = batches.batchCount,
                  "batch"_a = ListOf(batches.batch, batches.batchCount));
}

py::object ToPython(const aclmdlHW& sizes) {
  py::list pairs;
  for (const auto& pair : std::span(sizes.hw, sizes.hwCount)) pairs.append(ListOf(pair, 2));
  return py::dict("hwCount"_a = sizes.hwCount, "hw"_a = pairs);
}

Parameter<const char*>::Parameter(PyObject**& next) {
  PyObject* const text = *next++;
  if (text == Py_None) return;
  PyObject* converted = nullptr;
  PyUnicode_FSConverter(text, static_cast<void*>(&converted));
  bytes = Owned(converted);
}

Parameter<const aclmdlIODims*>::Parameter(PyObject**& next) {
  const py::handle fields = *next++;
  const std::vector<int64_t> dims = DimsFromPython(fields["dims"]);
  value.dimCount =
      fields.contains("dimCount") ? FromPython<size_t>(fields["dimCount"]) : dims.size();
  if (value.dimCount > dims.size()) {
    throw py::value_error(
        Text("dimCount is {}, but there are {} dims", value.dimCount, dims.size()));
  }
  // The C function refuses a count that is past the array's end.
  std::copy_n(dims.begin(), std::min<size_t>(value.dimCount, ACL_MAX_DIM_CNT), value.dims);
}

PyObject** FirstOf(const py::args& arguments, size_t count, const char* function) {
  if (arguments.size() != count) {
    throw py::type_error(
        Text("{}() takes {} arguments, but got {}", function, count, arguments.size()));
  }
  return PySequence_Fast_ITEMS(arguments.ptr());
}

}  // namespace ge::pyacl
