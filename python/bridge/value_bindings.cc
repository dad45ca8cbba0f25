// Tensors and op schemas.
#include <cstring>
#include <vector>

#include "compiler/ir/op_def.h"
#include "compiler/onnx/op_names.h"
#include "compiler/passes/matching/pattern.h"
#include "compiler/passes/replace.h"
#include "python/bridge/bindings.h"
#include "python/bridge/convert.h"
#include "runtime_rt2/base/leased_mapping.h"

namespace ge::bridge {
namespace {

Tensor FromBuffer(int dtype, Ints shape, const py::buffer& buffer) {
  const py::buffer_info dense = buffer.request();
  const auto* first = static_cast<const std::byte*>(dense.ptr);
  return {
      DataTypeFromNumber(dtype), std::move(shape), {first, first + dense.size * dense.itemsize}};
}

Tensor FromValues(int number, Ints shape, py::handle values) {
  const DataType dtype = DataTypeFromNumber(number);
  return IsFloat(dtype)
             ? Tensor::FromFloats(dtype, std::move(shape), values.cast<std::vector<double>>())
             : Tensor::FromInts(dtype, std::move(shape), values.cast<Ints>());
}

// A weight may be a view of a file.
void Confirm(const Tensor& tensor) { rt2::LeasedMapping::ConfirmBytes(tensor.bytes()); }

py::object Values(const Tensor& tensor) {
  Confirm(tensor);  // Reading a file that was cut short would raise a signal.
  py::object values =
      IsFloat(tensor.dtype()) ? py::cast(tensor.ToFloats()) : py::cast(tensor.ToInts());
  Confirm(tensor);
  return values;
}

py::buffer_info Bytes(const Tensor& tensor) {
  const std::span<const std::byte> bytes = tensor.bytes();
  return {reinterpret_cast<const uint8_t*>(bytes.data()), std::ssize(bytes)};
}

py::list Ports(const std::vector<PortDef>& ports) {
  py::list rows;
  for (const PortDef& port : ports)
    rows.append(py::make_tuple(port.name, static_cast<int>(port.arity)));
  return rows;
}

py::object OpSchema(const std::string& name) {
  const std::shared_ptr<const OpDef> def = OperatorFactory::Find(name);
  if (def == nullptr || def->internal) return py::none();
  py::list attrs;
  for (const AttrDef& attr : def->attrs) {
    const py::object fallback = attr.default_value ? AttrToPython(*attr.default_value) : py::none();
    attrs.append(py::make_tuple(attr.name, Name(attr.type), fallback, attr.may_be_absent));
  }
  return py::make_tuple(def->doc, Ports(def->inputs), Ports(def->outputs), attrs, def->subgraphs,
                        def->custom != nullptr);
}

std::vector<std::string> OpNames(bool custom) {
  std::vector<std::string> names;
  for (const auto& def : OperatorFactory::All()) {
    if (!def->internal && (def->custom != nullptr) == custom) names.push_back(def->name);
  }
  return names;
}

py::list OnnxOps() {
  py::list rows;
  for (const onnx::OpName& name : onnx::OpNames()) {
    if (name.direction != onnx::Direction::kExport)
      rows.append(py::make_tuple(name.domain, name.onnx, name.op));
  }
  rows.attr("sort")();
  return rows;
}

}  // namespace

void BindValues(py::module_& module) {
  py::class_<Tensor>(module, "Tensor", py::buffer_protocol())
      .def_buffer(&Bytes)
      .def_static("from_buffer", &FromBuffer)
      .def_static("from_values", &FromValues)
      .def("values", &Values)
      .def("confirm", &Confirm)
      .def("dtype", [](const Tensor& tensor) { return static_cast<int>(tensor.dtype()); })
      .def("format", [](const Tensor& tensor) { return static_cast<int>(tensor.format()); })
      .def("shape", &Tensor::shape)
      .def("with_format", [](const Tensor& tensor, int format) {
        return tensor.WithFormat(static_cast<Format>(format));
      });
  module.def("set_value_classes", &SetValueClasses);
  module.def("op_schema", &OpSchema);
  module.def("op_names", &OpNames);
  module.def("onnx_ops", &OnnxOps);
  module.attr("ANY_OF") = kAnyOf;
  module.attr("INPUT_COUNTS") = kInputCounts;
  module.attr("OUTPUT_COUNTS") = kOutputCounts;
  module.attr("PATTERN_SOURCE") = kPatternSource;
  module.attr("UNTYPED_CONST") = kUntypedConst;
}

}  // namespace ge::bridge
