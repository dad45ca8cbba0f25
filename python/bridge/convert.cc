#include "python/bridge/convert.h"

#include <algorithm>
#include <type_traits>
#include <utility>
#include <vector>

#include "runtime_rt2/base/text.h"

namespace ge::bridge {
namespace {

// They hold a reference that is never dropped, since Python may have ended by then.
py::handle tensor_class;
py::handle data_type_class;

py::handle Registered(py::handle cls) {
  if (!cls) throw py::import_error("import ge.graph before using ge._bridge");
  return cls;
}

template <class T>
py::object ToPython(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return py::cast(value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return ToStr(value);
  } else if constexpr (std::is_same_v<T, DataType>) {
    return Registered(data_type_class)(static_cast<int>(value));
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return Registered(tensor_class).attr("_wrap")(value);
  } else if constexpr (std::is_same_v<T, Expr>) {
    return py::int_(value.constant().value_or(-1));
  } else {
    py::list items;
    for (const auto& item : value) items.append(ToPython<typename T::value_type>(item));
    return items;
  }
}

template <class T>
Attr ListOf(const std::vector<Attr>& items) {
  const AttrType type = TypeOf(Attr(std::in_place_type<T>));
  std::vector<T> list;
  for (const Attr& item : items) {
    const std::optional<Attr> converted = Coerce(item, type);
    if (!converted) {
      throw py::type_error(
          rt2::Text("a list attribute cannot mix {} and {}", Name(type), Name(TypeOf(item))));
    }
    list.push_back(std::get<T>(*converted));
  }
  return list;
}

Attr ListFromPython(py::handle list) {
  std::vector<Attr> items;
  for (const py::handle item : list) items.push_back(AttrFromPython(item));
  if (items.empty()) return Ints();
  if (std::ranges::count(items, AttrType::kFloat, TypeOf) > 0) return ListOf<double>(items);
  switch (TypeOf(items[0])) {
    case AttrType::kInt:
      return ListOf<int64_t>(items);
    case AttrType::kBool:
      return ListOf<bool>(items);
    case AttrType::kString:
      return ListOf<std::string>(items);
    case AttrType::kDataType:
      return ListOf<DataType>(items);
    case AttrType::kInts:
      return ListOf<Ints>(items);
    default:
      throw py::type_error(
          rt2::Text("an attribute cannot be a list of {}", Name(TypeOf(items[0]))));
  }
}

int64_t IntFromPython(py::handle value) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow != 0) throw py::value_error("an integer attribute must fit in 64 bits");
  return number;
}

}  // namespace

void SetValueClasses(py::type tensor, py::type data_type) {
  tensor_class = tensor.release();
  data_type_class = data_type.release();
}

py::str ToStr(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), text.size(), "replace");
  if (decoded == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(decoded);
}

DataType DataTypeFromNumber(int number) {
  const auto dtype = static_cast<DataType>(number);
  if (std::in_range<uint8_t>(number) && (SizeOf(dtype) != 0 || dtype == DataType::kUndefined)) {
    return dtype;
  }
  const std::string name = py::str(Registered(data_type_class)(number).attr("name"));
  throw py::value_error(name + " is not supported; use a float, integer or bool type");
}

py::object AttrToPython(const Attr& attr) {
  return std::visit([](const auto& value) { return ToPython(value); }, attr);
}

Attr AttrFromPython(py::handle value) {
  PyObject* object = value.ptr();
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_CheckExact(object)) return IntFromPython(value);
  if (PyFloat_Check(object)) return PyFloat_AsDouble(object);
  if (PyUnicode_Check(object)) return std::string(py::reinterpret_borrow<py::str>(value));
  if (PyList_Check(object) || PyTuple_Check(object)) return ListFromPython(value);
  if (py::isinstance<Tensor>(value)) return value.cast<Tensor>();
  if (py::isinstance(value, Registered(tensor_class))) return value.attr("_native").cast<Tensor>();
  if (py::isinstance(value, Registered(data_type_class)))
    return DataTypeFromNumber(value.cast<int>());
  if (PyLong_Check(object)) return IntFromPython(value);
  if (py::hasattr(value, "tolist")) return AttrFromPython(value.attr("tolist")());  // NumPy's.
  throw py::type_error(
      rt2::Text("an attribute must be an int, float, bool, str, DataType, Tensor or a list, not {}",
                Py_TYPE(object)->tp_name));
}

py::str PathToStr(std::string_view path) {
  return py::reinterpret_steal<py::str>(
      PyUnicode_DecodeFSDefaultAndSize(path.data(), static_cast<Py_ssize_t>(path.size())));
}

std::string PathFromStr(py::handle path) {
  PyObject* encoded = PyUnicode_EncodeFSDefault(path.ptr());
  if (encoded == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::bytes>(encoded);
}

std::string DescribeFailure(const py::error_already_set& failure) {
  try {
    const py::object trace = failure.trace() ? failure.trace() : py::none();
    return py::bytes(py::module_::import("ge._failure").attr("describe")(failure.value(), trace));
  } catch (const py::error_already_set&) {
    return failure.what();  // The package itself is broken.
  }
}

}  // namespace ge::bridge
