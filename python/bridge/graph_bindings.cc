// What ge.graph and ge.es are made of. A node is an id, and a port is a pair of id and index.
#include <algorithm>
#include <optional>
#include <tuple>
#include <vector>

#include "compiler/ir/op_def.h"
#include "compiler/ir/text_form.h"
#include "compiler/onnx/import/import.h"
#include "compiler/ops/inference.h"
#include "compiler/report/dump_formats.h"
#include "compiler/serial/serial.h"
#include "python/bridge/bindings.h"
#include "python/bridge/convert.h"
#include "python/bridge/graph_handle.h"
#include "python/bridge/structure_text.h"
#include "runtime_rt2/base/file_roles.h"

namespace ge::bridge {
namespace {

using rt2::Code;
using rt2::Error;
using Handle = const GraphHandle&;

constexpr int64_t kMaxInputs = int64_t{1} << 20U;

std::vector<NodeId> NodesInOrder(Handle handle) {
  const Graph& graph = handle.graph();
  try {
    return Ids(graph.SortedNodes());
  } catch (const Error&) {
    return Ids(graph.Nodes());  // In mid-edit a graph may have a cycle.
  }
}

std::vector<GraphHandle> Subgraphs(Handle handle) {
  std::vector<GraphHandle> subgraphs;
  for (const Graph* graph : WithSubgraphs(handle.graph())) {
    if (graph != &handle.graph()) subgraphs.push_back(handle.For(*graph));
  }
  return subgraphs;
}

std::optional<Port> Input(Handle handle, NodeId id, int64_t port) {
  return PortOf(handle.node(id).input(port));
}

std::vector<Port> Readers(Handle handle, Port output) {
  std::vector<Port> readers;
  for (const Use& use : handle.output(output)->uses())
    readers.emplace_back(use.node->id(), use.port);
  std::ranges::sort(readers);
  return readers;
}

void SetInput(Handle handle, NodeId id, int64_t port, std::optional<Port> source) {
  Node& node = handle.node(id);
  if (port < 0 || port >= kMaxInputs) {
    throw Error(Code::kInvalidGraph, "{} has no input {}", node.Label(), port);
  }
  Value* value = source ? handle.output(*source) : nullptr;
  handle.Edit([&](auto& editor) { editor.SetInput(node, port, value); });
}

void SetControlEdge(Handle handle, NodeId before, NodeId after, bool present) {
  handle.Edit([&](auto& editor) {
    if (present) return editor.AddControlEdge(handle.node(before), handle.node(after));
    editor.RemoveControlEdge(handle.node(before), handle.node(after));
  });
}

py::object GetAttr(Handle handle, NodeId id, std::string_view key) {
  const Node& node = handle.node(id);
  PassContext* context = handle.context();
  const Attr* attr = context != nullptr ? context->ReadAttr(node, key) : node.FindAttr(key);
  return attr != nullptr ? AttrToPython(*attr) : py::none();
}

Attr AttrFor(const OpDef& def, std::string_view key, py::handle value) {
  Attr attr = AttrFromPython(value);
  const AttrDef* schema = def.FindAttr(key);
  if (schema == nullptr || schema->type == TypeOf(attr)) return attr;
  if (std::optional<Attr> coerced = Coerce(attr, schema->type)) return *std::move(coerced);
  throw py::type_error(rt2::Text("the attribute '{}' of {} must be of type {}, not {}", key,
                                 def.name, Name(schema->type), Name(TypeOf(attr))));
}

void SetAttr(Handle handle, NodeId id, std::string_view key, py::handle value) {
  Attr attr = AttrFor(handle.node(id).def(), key, value);
  handle.Edit([&](auto& editor) { editor.SetAttr(handle.node(id), key, std::move(attr)); });
}

py::object GetGraphAttr(Handle handle, std::string_view key) {
  const Attrs& attrs = handle.graph().attrs();
  const auto found = attrs.find(key);
  return found != attrs.end() ? AttrToPython(found->second) : py::none();
}

void SetGraphAttr(Handle handle, std::string_view key, py::handle value) {
  Attr attr = AttrFromPython(value);
  if (PassContext* context = handle.context()) {
    return context->rewriter().SetAttr(handle.graph(), key, std::move(attr));
  }
  handle.graph().SetAttr(key, std::move(attr));
}

// The data type, the sizes (-1 where open; nothing for an unknown rank), format and origin format.
using Desc = std::tuple<int, std::optional<Ints>, int, int>;

const TensorType& CurrentType(Handle handle, Port port) {
  if (PassContext* context = handle.context()) context->rewriter().RefreshTypes();
  return handle.output(port)->type();
}

Desc GetDesc(Handle handle, Port port) {
  const TensorType& type = CurrentType(handle, port);
  std::optional<Ints> sizes;
  if (type.dims) {
    sizes.emplace();
    for (const Expr size : *type.dims) sizes->push_back(size.constant().value_or(-1));
  }
  return {static_cast<int>(type.dtype), sizes, static_cast<int>(type.format),
          static_cast<int>(type.origin_format)};
}

// A -1 keeps the open size that is in its place. Where there is none, only an input can get one.
std::optional<Dims> DimsFor(const Value& value, const Ints& sizes) {
  const std::optional<Dims>& old = value.type().dims;
  Dims dims;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] >= 0) {
      dims.emplace_back(sizes[axis]);
    } else if (old && old->size() == sizes.size() && !(*old)[axis].is_constant()) {
      dims.push_back((*old)[axis]);
    } else if (value.producer().type() == "Data") {
      dims.push_back(InputSize(value.producer().name(), axis));
    } else {
      return std::nullopt;
    }
  }
  return dims;
}

void SetDesc(Handle handle, Port port, const Desc& desc) {
  const auto& [dtype, sizes, format, origin_format] = desc;
  const TensorType& old = CurrentType(handle, port);
  Value& value = *handle.output(port);
  const TensorType type = {DataTypeFromNumber(dtype), sizes ? DimsFor(value, *sizes) : std::nullopt,
                           static_cast<Format>(format), static_cast<Format>(origin_format)};
  if (type == old) return;
  // Only inference can tell what such an open size is.
  const bool unlock = sizes && !type.dims && value.producer().FindAttr(kShapeLocked) != nullptr;
  handle.Edit([&](auto& editor) {
    editor.SetType(value, type);
    if (unlock) editor.SetAttr(value.producer(), kShapeLocked, std::nullopt);
  });
}

void SetInputFormat(Handle handle, NodeId id, size_t port, int64_t format) {
  Node& node = handle.node(id);
  if (node.input_format(port) == static_cast<Format>(format)) return;
  handle.Edit([&](auto& editor) { editor.SetAttr(node, Node::InputFormatKey(port), format); });
}

// None among `attrs` stands for an attribute that was not given.
NodeId AddNode(Handle handle, std::string_view type, const std::vector<std::optional<Port>>& inputs,
               const py::dict& attrs, std::optional<size_t> output_count,
               const std::vector<GraphHandle>& subgraphs, std::string name) {
  NodeSpec spec = {
      .output_count = output_count, .name = std::move(name), .def = OperatorFactory::Get(type)};
  for (const auto& [key, value] : attrs) {
    const auto text = key.cast<std::string_view>();
    if (!value.is_none()) spec.attrs.emplace(text, AttrFor(*spec.def, text, value));
  }
  for (const AttrDef& attr : spec.def->attrs) {
    if (attr.default_value || attr.may_be_absent || spec.attrs.contains(attr.name)) continue;
    throw py::type_error(
        rt2::Text("{} needs the attribute '{}' ({})", type, attr.name, Name(attr.type)));
  }
  for (const auto& port : inputs) spec.inputs.push_back(port ? handle.output(*port) : nullptr);
  while (!spec.inputs.empty() && spec.inputs.back() == nullptr) spec.inputs.pop_back();
  for (const GraphHandle& subgraph : subgraphs) spec.subgraphs.push_back(subgraph.graph().Clone());
  if (PassContext* context = handle.context()) {
    return context->rewriter().AddNode(handle.graph(), std::move(spec)).id();
  }
  return handle.graph().AddNode(std::move(spec)).id();
}

// These two serve GraphBuilder, whose graph is never a pass's.
NodeId AddInput(Handle handle, int64_t index, const std::string& name) {
  Graph& graph = handle.graph();
  Node& node = graph.AddNode({.type = "Data", .attrs = {{"index", index}}, .name = name});
  graph.SetName(*node.output(), name);
  graph.SetType(*node.output(), {DataType::kFloat, Dims()});
  return node.id();
}

void SetOutputs(Handle handle, const std::vector<Port>& ports) {
  handle.graph().SetOutputs(handle.outputs(ports));
}

// With the files of external data.
std::pair<GraphHandle, py::list> ImportWithFiles(const std::string& path) {
  py::list files;
  const auto note = [&](const std::string& file) { files.append(py::bytes(file)); };
  return {GraphHandle(ImportOnnx(path, {.on_external_file = note})), files};
}

void Save(Handle handle, const std::string& path, const std::vector<std::string>& sources) {
  rt2::FileRoles files;
  for (const std::string& source : sources) files.Reads("the graph's source", source);
  files.Writes("the graph file", path);
  SaveGraph(handle.graph(), path);
}

void BindWholeGraphs(py::class_<GraphHandle>& graph) {
  graph
      .def(py::init(
          [](std::string name) { return GraphHandle(std::make_shared<Graph>(std::move(name))); }))
      .def_static("parse", [](const std::string& text) { return GraphHandle(ParseGraph(text)); })
      .def_static("load", [](const std::string& path) { return GraphHandle(LoadGraph(path)); })
      .def_static("import_onnx", &ImportWithFiles)
      .def("save", &Save)
      .def("clone", [](Handle handle) { return GraphHandle(handle.graph().Clone()); })
      .def("is_same", [](Handle a, Handle b) { return a.Contains(b) && b.Contains(a); })
      .def("contains", &GraphHandle::Contains)
      .def("is_lent", [](Handle handle) { return handle.context() != nullptr; })
      .def("name", [](Handle handle) { return ToStr(handle.graph().name()); })
      .def("text", [](Handle handle) { return ToStr(ToText(handle.graph())); })
      .def("dump",
           [](Handle handle, int format) {
             return ToStr(DumpGraph(handle.graph(), static_cast<DumpFormat>(format)));
           })
      .def("structure", [](Handle handle) { return ToStr(StructureText(handle.graph())); })
      .def("nodes", &NodesInOrder)
      .def("input_nodes", [](Handle handle) { return Ids(handle.graph().InputNodes()); })
      .def("has_outputs", [](Handle handle) { return !handle.graph().outputs().empty(); })
      .def("find_node", &GraphHandle::FindNode)
      .def("subgraphs", &Subgraphs)
      .def("graph_attr", &GetGraphAttr)
      .def("set_graph_attr", &SetGraphAttr)
      .def("add_node", &AddNode)
      .def("add_input", &AddInput)
      .def("set_outputs", &SetOutputs);
}

void BindNodes(py::class_<GraphHandle>& graph) {
  // A removed node still tells its name and type, for loops over a list that was made earlier.
  graph
      .def("node_name",
           [](Handle handle, NodeId id) { return ToStr(NodeAt(handle.graph(), id).name()); })
      .def("node_type",
           [](Handle handle, NodeId id) { return ToStr(NodeAt(handle.graph(), id).type()); })
      .def("input_count", [](Handle handle, NodeId id) { return handle.node(id).inputs().size(); })
      .def("output_count", [](Handle handle, NodeId id) { return handle.node(id).output_count(); })
      .def("input", &Input)
      .def("readers", &Readers)
      .def("control_inputs",
           [](Handle handle, NodeId id) { return Ids(handle.node(id).control_inputs()); })
      .def("control_outputs",
           [](Handle handle, NodeId id) { return Ids(handle.node(id).control_outputs()); })
      .def("has_attr",
           [](Handle handle, NodeId id, std::string_view key) {
             return handle.node(id).FindAttr(key) != nullptr;
           })
      .def("attr", &GetAttr)
      .def("set_attr", &SetAttr)
      .def("desc", &GetDesc)
      .def("set_desc", &SetDesc)
      .def("input_format",
           [](Handle handle, NodeId id, size_t port) {
             return static_cast<int>(handle.node(id).input_format(port));
           })
      .def("set_input_format", &SetInputFormat)
      .def("set_input", &SetInput)
      .def("set_control_edge", &SetControlEdge)
      .def("remove_node",
           [](Handle handle, NodeId id) {
             handle.Edit([&](auto& editor) { editor.RemoveNode(handle.node(id)); });
           })
      .def("verify_node", [](Handle handle, NodeId id) { VerifyNode(handle.node(id)); });
}

}  // namespace

void BindGraph(py::module_& module) {
  py::class_<GraphHandle> graph(module, "Graph");
  BindWholeGraphs(graph);
  BindNodes(graph);
}

}  // namespace ge::bridge
