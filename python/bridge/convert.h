// Between the compiler's values and those of the ge package. All of it needs the GIL.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <string>
#include <string_view>

#include "compiler/ir/graph.h"

namespace ge::bridge {

namespace py = pybind11;

// ge.graph lies above the bridge, and hands over its Tensor and DataType when it is imported.
void SetValueClasses(py::type tensor, py::type data_type);

// A model's names need not be valid UTF-8.
py::str ToStr(std::string_view text);
// As os.fsdecode and os.fsencode do, so that any name of a file or variable survives.
py::str PathToStr(std::string_view path);
std::string PathFromStr(py::handle path);

DataType DataTypeFromNumber(int number);  // Raises ValueError for one that omkit does not have.

py::object AttrToPython(const Attr& attr);
Attr AttrFromPython(py::handle value);  // Raises TypeError.

// The exception and the user's part of its traceback.
std::string DescribeFailure(const py::error_already_set& failure);

}  // namespace ge::bridge
