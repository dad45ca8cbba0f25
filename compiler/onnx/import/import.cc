#include "compiler/onnx/import/import.h"

#include <algorithm>
#include <charconv>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "compiler/ir/metadata.h"
#include "compiler/ir/name_map.h"
#include "compiler/ir/prefetch.h"
#include "compiler/onnx/import/defaults.h"
#include "compiler/onnx/import/labels.h"
#include "compiler/onnx/import/schedule.h"
#include "compiler/onnx/import/scope.h"
#include "compiler/onnx/import/support_check.h"
#include "compiler/onnx/proto/external_files.h"
#include "compiler/onnx/proto/model.h"
#include "compiler/onnx/proto/tensor_loader.h"
#include "compiler/ops/inference.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"

namespace ge {
namespace onnx {
namespace {

using rt2::Code;
using rt2::Error;
using Initializers = NameMap<const TensorProto*>;

DataType ElementTypeOf(const ValueInfoProto& value, std::string_view role) {
  if (!value.other_kind.empty()) {
    throw Error(Code::kUnsupported, "{} '{}' is a {}, and only tensors are supported", role,
                value.name, value.other_kind);
  }
  if (const std::optional<DataType> dtype = DataTypeFromOnnx(value.element_type)) return *dtype;
  const std::string type = TypeName(value.element_type);
  throw Error(
      Code::kUnsupported, "{} '{}' has the type {}, which is not supported{}", role, value.name,
      type, type == "string" ? "; keep the strings outside the model, and number them there" : "");
}

std::vector<Bounds> BoundsOf(const ValueInfoProto& input, const InputShape* given) {
  if (given != nullptr) {
    // Hand-made models declare no sizes where they mean any, and ONNX Runtime allows it.
    if (input.shape && !input.shape->empty() && input.shape->size() != given->dims.size()) {
      throw Error(Code::kInvalidArgument, "input '{}' has {} dimensions, but {} sizes are given",
                  input.name, input.shape->size(), given->dims.size());
    }
    return given->dims;
  }
  if (!input.shape) {
    throw Error(Code::kInvalidArgument,
                "the model does not say how many dimensions input '{}' has; give them with "
                "--input_shape, using -1 for an open size",
                input.name);
  }
  std::vector<Bounds> bounds;
  for (const DimensionProto& dimension : *input.shape) {
    bounds.push_back(dimension.size ? Bounds{*dimension.size, *dimension.size} : kSizeBounds);
  }
  return bounds;
}

void AddInput(const ValueInfoProto& input, const InputShape* given, Scope& scope) {
  const DataType dtype = ElementTypeOf(input, "input");
  Dims dims;
  std::vector<std::string> names;
  for (const Bounds& bounds : BoundsOf(input, given)) {
    const size_t axis = dims.size();
    const bool open = bounds.min != bounds.max;
    dims.push_back(open ? InputSize(input.name, axis, bounds) : Expr(bounds.min));
    const bool declared = input.shape && axis < input.shape->size();
    names.emplace_back(open && declared ? (*input.shape)[axis].name : "");
  }
  Value* value = scope.graph().AddInput(std::string(input.name), {dtype, std::move(dims)});
  if (!std::ranges::all_of(names, &std::string::empty)) {
    scope.graph().SetAttr(value->producer(), Graph::kDimNames, std::move(names));
  }
  scope.Bind(input.name, {value});
}

Initializers InitializersOfInputs(const GraphProto& graph, const std::vector<InputShape>& shapes) {
  std::unordered_set<std::string_view> inputs;
  for (const ValueInfoProto& input : graph.inputs) inputs.insert(input.name);
  for (const InputShape& shape : shapes) inputs.insert(shape.name);
  Initializers initializers;
  for (const TensorProto& tensor : graph.initializers) {
    if (inputs.contains(tensor.name)) initializers[tensor.name] = &tensor;
  }
  return initializers;
}

void AddInputs(const GraphProto& graph, const std::vector<InputShape>& shapes, Scope& scope) {
  const Initializers initializers = InitializersOfInputs(graph, shapes);
  std::unordered_set<std::string_view> added;
  std::vector<std::string> names;
  for (const ValueInfoProto& input : graph.inputs) {
    const auto given = std::ranges::find(shapes, input.name, &InputShape::name);
    if (given == shapes.end() && initializers.contains(input.name)) continue;
    if (!added.insert(input.name).second) continue;
    names.emplace_back(input.name);
    AddInput(input, given == shapes.end() ? nullptr : &*given, scope);
  }
  for (const InputShape& shape : shapes) {
    if (!added.insert(shape.name).second) continue;
    if (!initializers.contains(shape.name)) {
      throw Error(Code::kInvalidArgument, "the model has no input '{}' (it has: {}){}", shape.name,
                  rt2::Join(names), rt2::Suggestion(shape.name, names));
    }
    const Tensor value = scope.model().loader().Load(*initializers.at(shape.name));
    AddInput({.name = shape.name, .element_type = NumberOf(value.dtype())}, &shape, scope);
    if (const std::optional<int64_t> narrow = scope.model().loader().NarrowTypeOf(value))
      scope.model().narrow_types().Declare(*scope.Find(shape.name, nullptr).tensor, *narrow);
  }
}

void AddDefaults(const ModelProto& model, const ImportOptions& options, Scope& scope) {
  if (!options.on_default && options.fed_defaults.empty()) return;
  const std::unordered_set<std::string_view> fed(options.fed_defaults.begin(),
                                                 options.fed_defaults.end());
  for (auto& [input, value] : FindDefaults(model, options.input_shapes, scope.model().loader())) {
    if (fed.contains(input.name)) AddInput(input, nullptr, scope);
    if (options.on_default) options.on_default(std::string(input.name), std::move(value));
  }
}

std::optional<std::string_view> FindPort(const GraphProto& graph, std::string_view spelling) {
  const size_t colon = spelling.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  size_t port = 0;
  const char* end = spelling.data() + spelling.size();
  const std::from_chars_result parsed = std::from_chars(spelling.data() + colon + 1, end, port);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  const std::string_view name = spelling.substr(0, colon);
  const auto node = std::ranges::find(graph.nodes, name, &NodeProto::name);
  if (node == graph.nodes.end()) return std::nullopt;
  if (std::ranges::count(graph.nodes, name, &NodeProto::name) > 1) {
    throw Error(Code::kInvalidArgument, "several nodes are named '{}'; name the tensor instead",
                name);
  }
  if (port >= node->outputs.size() || node->outputs[port].empty()) {
    throw Error(Code::kInvalidArgument, "{} has no output {}", Label(*node), port);
  }
  return node->outputs[port];
}

std::string_view FindOutput(const GraphProto& graph, const std::string& spelling) {
  Names tensors = NamesOf(graph.inputs);
  for (const TensorProto& tensor : graph.initializers) tensors.push_back(tensor.name);
  for (const NodeProto& node : graph.nodes) {
    tensors.insert(tensors.end(), node.outputs.begin(), node.outputs.end());
  }
  if (std::ranges::find(tensors, spelling) != tensors.end()) return spelling;
  if (const std::optional<std::string_view> name = FindPort(graph, spelling)) return *name;

  std::vector<std::string> candidates(tensors.begin(), tensors.end());
  for (const NodeProto& node : graph.nodes) candidates.push_back(rt2::Text("{}:0", node.name));
  throw Error(Code::kInvalidArgument, "the model has no tensor, and no node:port, '{}'{}", spelling,
              rt2::Suggestion(spelling, candidates));
}

Names ChooseOutputs(const GraphProto& graph, const std::vector<std::string>& chosen) {
  Names names;
  for (const std::string& spelling : chosen) names.push_back(FindOutput(graph, spelling));
  if (!chosen.empty()) return names;
  for (const ValueInfoProto& output : graph.outputs) {
    if (output.element_type != 0) ElementTypeOf(output, "output");
    names.push_back(output.name);
  }
  return names;
}

std::vector<const NodeProto*> ChooseNodes(const ModelProto& model, const ModelContext& context,
                                          const ImportOptions& options) {
  const Names outputs = ChooseOutputs(model.graph, options.outputs);
  if (options.outputs.empty()) return context.NeededNodes(model.graph.nodes, outputs, model.opsets);
  return Schedule(model.graph.nodes, outputs, [](const NodeProto&) { return false; });
}

// Imports turn some constants into attributes, and copy others into subgraphs.
void RemoveUnreadConstants(Graph& top) {
  for (Graph* graph : WithSubgraphs(top)) {
    VisitEach(graph->Nodes("Const"), [&](Node& node) {
      if (node.output()->uses().empty()) graph->RemoveNode(node);
    });
  }
  top.FreeRemovedNodes();
}

ModelProto WithNumberedLabels(ModelProto model, const ImportOptions& options) {
  Names outputs = options.outputs.empty() ? NamesOf(model.graph.outputs) : Names();
  for (const std::string& name : options.outputs) outputs.push_back(FindOutput(model.graph, name));
  for (const std::string& note : NumberLabels(model, outputs)) {
    if (options.on_note) options.on_note(note);
  }
  return model;
}

ModelProto ReadFile(const rt2::MappedFile& file, const std::string& path,
                    const ImportOptions& options) {
  ModelProto model = ReadModel(file.text(), rt2::Text("'{}'", path));
  if (options.on_external_file)
    std::ranges::for_each(ExternalFiles(model, path), options.on_external_file);
  return WithNumberedLabels(std::move(model), options);
}

std::unique_ptr<Graph> Import(const ModelProto& model, TensorLoader loader,
                              const ImportOptions& options) {
  ModelContext context(model, loader, options.custom_nodes);
  const std::vector<const NodeProto*> nodes = ChooseNodes(model, context, options);
  RequireSupported(nodes, model.opsets, context);

  auto graph =
      std::make_unique<Graph>(model.graph.name.empty() ? "graph" : std::string(model.graph.name));
  ExchangeMetadata(*graph, model.metadata);
  const Frame frame = {.opsets = model.opsets};
  Scope scope(context, *graph, frame);
  scope.AddInitializers(model.graph);
  AddInputs(model.graph, options.input_shapes, scope);
  AddDefaults(model, options, scope);
  scope.ImportNodes(nodes);
  const Names outputs = ChooseOutputs(model.graph, options.outputs);
  graph->SetOutputs(scope.Outputs(outputs), {outputs.begin(), outputs.end()});
  RemoveUnreadConstants(*graph);
  return graph;
}

}  // namespace
}  // namespace onnx

std::unique_ptr<Graph> ImportOnnx(const std::string& path, const ImportOptions& options) {
  const auto file = std::make_shared<rt2::MappedFile>(path);
  return onnx::Import(onnx::ReadFile(*file, path, options), {file, path}, options);
}

std::unique_ptr<Graph> ImportOnnxBytes(std::span<const std::byte> bytes,
                                       const ImportOptions& options) {
  const auto copy =
      std::make_shared<std::string>(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return onnx::Import(onnx::WithNumberedLabels(onnx::ReadModel(*copy, "the buffer"), options),
                      {copy, ""}, options);
}

std::vector<NodeSupport> SurveyOnnx(const std::string& path, const ImportOptions& options) {
  const auto file = std::make_shared<rt2::MappedFile>(path);
  const onnx::ModelProto model = onnx::ReadFile(*file, path, options);
  onnx::TensorLoader loader(file, path);
  const onnx::ModelContext context(model, loader, options.custom_nodes);
  return onnx::ListSupport(onnx::ChooseNodes(model, context, options), model.opsets, context);
}

}  // namespace ge
