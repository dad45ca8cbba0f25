// Gives a C function of ACL its Python form, which follows from its signature: handles, addresses
// and enums are ints, and each out-parameter becomes a result before the status.
#pragma once

#include <acl/acl.h>
#include <pybind11/pybind11.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "python/gil/without_gil.h"

namespace ge::pyacl {

namespace py = pybind11;

// Takes all that fits in `bytes` with or without a sign, as programs pass -1 for a size_t.
uint64_t Bits(py::handle number, size_t bytes);

template <class T>
T FromPython(py::handle value) {
  if constexpr (std::is_pointer_v<T>) {
    return value.is_none() ? nullptr : reinterpret_cast<T>(Bits(value, sizeof(uintptr_t)));
  } else if constexpr (std::is_floating_point_v<T>) {
    return py::float_(py::reinterpret_borrow<py::object>(value));
  } else {
    return static_cast<T>(Bits(value, sizeof(T)));
  }
}

std::vector<int64_t> DimsFromPython(py::handle sequence);

py::object ToPython(std::string_view text);
py::object ToPython(const char* text);
py::object ToPython(const aclmdlIODims& dims);
py::object ToPython(const aclmdlBatch& batches);
py::object ToPython(const aclmdlHW& sizes);

template <class T>
  requires std::is_scalar_v<T>
py::object ToPython(T value) {
  if constexpr (std::is_pointer_v<T>) {
    return py::int_(reinterpret_cast<uintptr_t>(value));
  } else if constexpr (std::is_enum_v<T>) {
    return py::int_(static_cast<int64_t>(value));
  } else {
    return py::cast(value);
  }
}

template <class T>
concept Writable = (std::is_scalar_v<T> && !std::is_const_v<T>) || std::is_same_v<T, aclmdlBatch> ||
                   std::is_same_v<T, aclmdlHW> || std::is_same_v<T, aclmdlIODims>;

// Holds what the C function is passed. `next` is the first Python argument that is still unread.
template <class T>
struct Parameter {
  static constexpr bool kIsResult = false;
  explicit Parameter(PyObject**& next) : value(FromPython<T>(*next++)) {}
  T get() { return value; }
  T value;
};

template <Writable T>
struct Parameter<T*> {
  static constexpr bool kIsResult = true;
  explicit Parameter(PyObject**& /*next*/) {}
  T* get() { return &value; }
  T value{};
};

// A str, bytes, a path or None.
template <>
struct Parameter<const char*> {
  static constexpr bool kIsResult = false;
  explicit Parameter(PyObject**& next);
  const char* get() { return bytes ? PyBytes_AS_STRING(bytes.ptr()) : nullptr; }
  py::object bytes;
};

template <>
struct Parameter<const aclmdlIODims*> {
  static constexpr bool kIsResult = false;
  explicit Parameter(PyObject**& next);
  const aclmdlIODims* get() { return &value; }
  aclmdlIODims value{};
};

enum class Duration : uint8_t {
  kShort,  // It keeps the GIL, so it must never wait for a stream, whose callbacks need that.
  kLong,
  kInterruptible,  // Ctrl-C stops it.
};

template <class Call>
auto Perform(Duration duration, const Call& call) {
  if (duration == Duration::kShort) return call();
  if (duration == Duration::kInterruptible) return gil::WithoutGil(call);
  const py::gil_scoped_release released;
  return call();
}

// The first of `arguments`. Throws TypeError unless there are `count`.
PyObject** FirstOf(const py::args& arguments, size_t count, const char* function);

template <class Result, class... Types>
void Define(py::module_& module, const char* name, Result (*function)(Types...),
            Duration duration = Duration::kShort) {
  module.def(name, [=](const py::args& arguments) -> py::object {
    constexpr size_t kResults = (0 + ... + Parameter<Types>::kIsResult);
    [[maybe_unused]] PyObject** next = FirstOf(arguments, sizeof...(Types) - kResults, name);
    std::tuple<Parameter<Types>...> parameters{Parameter<Types>(next)...};
    const auto call = [&] {
      return std::apply([&](auto&... each) { return function(each.get()...); }, parameters);
    };
    if constexpr (std::is_void_v<Result>) {
      call();
      return py::none();
    } else if constexpr (kResults == 0) {
      return ToPython(Perform(duration, call));
    } else {
      py::tuple results(kResults + 1);
      results[kResults] = ToPython(Perform(duration, call));
      size_t count = 0;
      const auto add = [&]<class Each>(const Each& each) {
        if constexpr (Each::kIsResult) results[count++] = ToPython(each.value);
      };
      std::apply([&](const auto&... each) { (add(each), ...); }, parameters);
      return results;
    }
  });
}

}  // namespace ge::pyacl
