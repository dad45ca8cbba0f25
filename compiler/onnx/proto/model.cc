#include "compiler/onnx/proto/model.h"

#include <unordered_set>
#include <utility>

#include "compiler/onnx/proto/fields.h"
#include "compiler/onnx/proto/foreign_files.h"
#include "compiler/onnx/proto/message.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/printable.h"
#include "runtime_rt2/format/limits.h"

namespace ge::onnx {
namespace {

using rt2::Code;
using rt2::Error;

GraphProto ReadGraph(std::string_view bytes, int depth);

std::string_view DomainOf(std::string_view spelling) {
  return spelling.empty() ? kDefaultDomain : spelling;
}

TensorProto ReadTensor(std::string_view bytes) {
  return {.name = FindBytes(bytes, field::tensor::kName), .message = bytes};
}

TensorProto ReadSparseTensor(std::string_view bytes) {
  const TensorProto values = ReadTensor(FindBytes(bytes, field::sparse_tensor::kValues));
  return {.name = values.name, .message = bytes, .sparse = true};
}

// A writer may leave out a value that is zero or empty.
std::optional<Attr> OmittedValue(int64_t type) {
  using namespace field::attribute;
  switch (type) {
    case field::attribute::TypeOf(kFloat):
      return 0.0;
    case field::attribute::TypeOf(kInt):
      return int64_t{0};
    case field::attribute::TypeOf(kString):
      return std::string();
    case field::attribute::TypeOf(kFloats):
      return std::vector<double>();
    case field::attribute::TypeOf(kInts):
      return Ints();
    case field::attribute::TypeOf(kStrings):
      return std::vector<std::string>();
    default:
      return std::nullopt;
  }
}

template <class List>
List& ListIn(std::optional<Attr>& value) {
  if (!value || !std::holds_alternative<List>(*value)) value = List();
  return std::get<List>(*value);
}

TypeProto ReadType(std::string_view bytes) {
  TypeProto type;
  const std::string_view sequence = FindBytes(bytes, field::type::kSequence);
  type.is_sequence = !sequence.empty();
  if (type.is_sequence) bytes = FindBytes(sequence, field::container_type::kElement);
  for (Message message(FindBytes(bytes, field::type::kTensor)); message.Next();) {
    if (message.field() == field::tensor_type::kElementType) type.element_type = message.Int();
  }
  return type;
}

AttributeProto ReadAttribute(std::string_view bytes, int depth) {
  using namespace field::attribute;
  AttributeProto attribute;
  int64_t type = 0;
  for (Message message(bytes); message.Next();) {
    const uint32_t at = message.field();
    if (at == kName) attribute.name = message.Bytes();
    if (at == kType) type = message.Int();
    if (at == kReference) attribute.reference = message.Bytes();
    if (at == kFloat) attribute.value = double{message.Float()};
    if (at == kInt) attribute.value = message.Int();
    if (at == kString) attribute.value = std::string(message.Bytes());
    if (at == kFloats) message.AppendFloats(ListIn<std::vector<double>>(attribute.value));
    if (at == kInts) message.AppendInts(ListIn<Ints>(attribute.value));
    if (at == kStrings) {
      ListIn<std::vector<std::string>>(attribute.value).emplace_back(message.Bytes());
    }
    if (at == kTensor) attribute.tensor = ReadTensor(message.Bytes());
    if (at == kSparseTensor) attribute.tensor = ReadSparseTensor(message.Bytes());
    if (at == kTypeProto) attribute.type = ReadType(message.Bytes());
    if (at == kGraph) {
      attribute.graph = std::make_unique<GraphProto>(ReadGraph(message.Bytes(), depth + 1));
    }
  }
  if (!attribute.value) attribute.value = OmittedValue(type);
  return attribute;
}

void AddCaptures(const GraphProto& graph, Names& captures) {
  std::unordered_set<std::string_view> known(captures.begin(), captures.end());
  known.insert("");
  for (const ValueInfoProto& input : graph.inputs) known.insert(input.name);
  for (const TensorProto& initializer : graph.initializers) known.insert(initializer.name);
  for (const NodeProto& node : graph.nodes) known.insert(node.outputs.begin(), node.outputs.end());

  const auto read = [&](const Names& names) {
    for (const std::string_view name : names) {
      if (known.insert(name).second) captures.push_back(name);
    }
  };
  for (const NodeProto& node : graph.nodes) {
    read(node.inputs);
    read(node.captures);
  }
  read(NamesOf(graph.outputs));
}

NodeProto ReadNode(std::string_view bytes, int depth) {
  using namespace field::node;
  NodeProto node;
  for (Message message(bytes); message.Next();) {
    const uint32_t at = message.field();
    if (at == kInput) node.inputs.push_back(message.Bytes());
    if (at == kOutput) node.outputs.push_back(message.Bytes());
    if (at == kName) node.name = message.Bytes();
    if (at == kType) node.type = message.Bytes();
    if (at == kDomain) node.domain = DomainOf(message.Bytes());
    if (at == kOverload) node.overload = message.Bytes();
    if (at == kAttribute) node.attributes.push_back(ReadAttribute(message.Bytes(), depth));
  }
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph) AddCaptures(*attribute.graph, node.captures);
  }
  return node;
}

std::vector<DimensionProto> ReadShape(std::string_view bytes) {
  std::vector<DimensionProto> shape;
  for (Message message(bytes); message.Next();) {
    if (message.field() != field::shape::kDimension) continue;
    DimensionProto& dimension = shape.emplace_back();
    for (Message inner(message.Bytes()); inner.Next();) {
      if (inner.field() == field::dimension::kSize) dimension.size = inner.Int();
      if (inner.field() == field::dimension::kName) dimension.name = inner.Bytes();
    }
    if (dimension.size < 0) dimension.size.reset();  // Some exporters write -1 for an open size.
  }
  return shape;
}

ValueInfoProto ReadValueInfo(std::string_view bytes) {
  ValueInfoProto info = {.name = FindBytes(bytes, field::value_info::kName)};
  const std::string_view type = FindBytes(bytes, field::value_info::kType);
  for (Message message(type); message.Next();) {
    if (message.field() == field::type::kSequence) info.other_kind = "sequence";
    if (message.field() == field::type::kMap) info.other_kind = "map";
    if (message.field() == field::type::kSparseTensor) info.other_kind = "sparse tensor";
    if (message.field() == field::type::kOptional) info.other_kind = "optional value";
  }
  for (Message message(FindBytes(type, field::type::kTensor)); message.Next();) {
    if (message.field() == field::tensor_type::kElementType) info.element_type = message.Int();
    if (message.field() == field::tensor_type::kShape) info.shape = ReadShape(message.Bytes());
  }
  return info;
}

// Before any is read: a node may take a hundred times more memory than it has bytes.
size_t CountNodes(std::string_view bytes, uint32_t node_field) {
  size_t count = 0;
  for (Message message(bytes); message.Next();) {
    if (message.field() == node_field && ++count > kMaxNodes) {
      throw Error(Code::kLimitExceeded, "the model has over {} nodes; split it", kMaxNodes);
    }
  }
  return count;
}

GraphProto ReadGraph(std::string_view bytes, int depth) {
  using namespace field::graph;
  // Everything that walks subgraphs recurses, so this also bounds the stack.
  if (depth > rt2::kMaxBlockNesting) {
    throw Error(Code::kLimitExceeded, "the model nests subgraphs more than {} deep",
                rt2::kMaxBlockNesting);
  }
  GraphProto graph;
  graph.nodes.reserve(CountNodes(bytes, kNode));
  for (Message message(bytes); message.Next();) {
    const uint32_t at = message.field();
    if (at == kNode) graph.nodes.push_back(ReadNode(message.Bytes(), depth));
    if (at == kName) graph.name = message.Bytes();
    if (at == kDocString) graph.doc_string = message.Bytes();
    if (at == kInitializer) graph.initializers.push_back(ReadTensor(message.Bytes()));
    if (at == kSparseInitializer) graph.initializers.push_back(ReadSparseTensor(message.Bytes()));
    if (at == kInput) graph.inputs.push_back(ReadValueInfo(message.Bytes()));
    if (at == kOutput) graph.outputs.push_back(ReadValueInfo(message.Bytes()));
  }
  return graph;
}

void ReadOpset(std::string_view bytes, Opsets& opsets) {
  int64_t& version = opsets[DomainOf(FindBytes(bytes, field::opset::kDomain))];
  for (Message message(bytes); message.Next();) {
    if (message.field() == field::opset::kVersion) version = message.Int();
  }
}

FunctionProto ReadFunction(std::string_view bytes) {
  using namespace field::function;
  FunctionProto function;
  function.nodes.reserve(CountNodes(bytes, kNode));
  for (Message message(bytes); message.Next();) {
    const uint32_t at = message.field();
    if (at == kName) function.name = message.Bytes();
    if (at == kDomain) function.domain = DomainOf(message.Bytes());
    if (at == kOverload) function.overload = message.Bytes();
    if (at == kInput) function.inputs.push_back(message.Bytes());
    if (at == kOutput) function.outputs.push_back(message.Bytes());
    if (at == kDefault) function.defaults.push_back(ReadAttribute(message.Bytes(), 0));
    if (at == kNode) function.nodes.push_back(ReadNode(message.Bytes(), 0));
    if (at == kOpset) ReadOpset(message.Bytes(), function.opsets);
  }
  return function;
}

void ReadMetadataField(Message& message, rt2::Metadata& metadata) {
  using namespace field::model;
  const uint32_t at = message.field();
  if (at == kProducerName) metadata.producer_name = message.Bytes();
  if (at == kProducerVersion) metadata.producer_version = message.Bytes();
  if (at == kDomain) metadata.domain = message.Bytes();
  if (at == kVersion) metadata.version = message.Int();
  if (at == kDocString) metadata.description = message.Bytes();
  if (at == kMetadata) {
    const std::string_view entry = message.Bytes();
    metadata.custom[std::string(FindBytes(entry, field::entry::kKey))] =
        FindBytes(entry, field::entry::kValue);
  }
}

// Nothing if the message lacks what every model has.
std::optional<ModelProto> ReadModelFields(std::string_view bytes) {
  using namespace field::model;
  ModelProto model;
  bool has_graph = false;
  for (Message message(bytes); message.Next();) {
    const uint32_t at = message.field();
    ReadMetadataField(message, model.metadata);
    if (at == kIrVersion) model.ir_version = message.Int();
    if (at == kOpset) ReadOpset(message.Bytes(), model.opsets);
    if (at == kFunction) model.functions.push_back(ReadFunction(message.Bytes()));
    if (at == kGraph) {
      model.graph = ReadGraph(message.Bytes(), 0);
      has_graph = true;
    }
  }
  if (!has_graph || model.opsets.empty()) return std::nullopt;
  model.metadata.graph_name = model.graph.name;
  model.metadata.graph_description = model.graph.doc_string;
  return model;
}

// Writers put the IR version, a small number, first.
bool StartsLikeModel(std::string_view bytes) {
  return bytes.size() > 1 && bytes[0] == '\x08' && bytes[1] > 1 && bytes[1] < 32;
}

[[noreturn]] void Refuse(std::string_view bytes, const std::string& label) {
  if (bytes.empty()) throw Error(Code::kCorruptModel, "{} is empty, so not an ONNX model", label);
  if (StartsLikeModel(bytes)) {
    throw Error(Code::kCorruptModel,
                "{} is a truncated or damaged ONNX model ({} bytes); copy or export it again",
                label, bytes.size());
  }
  const std::optional<std::string> description = DescribeForeignFile(bytes);
  throw Error(Code::kCorruptModel, "{} is not an ONNX model{}", label,
              description ? ": it is " + *description : "");
}

}  // namespace

ModelProto ReadModel(std::string_view bytes, const std::string& label) {
  std::optional<ModelProto> model;
  try {
    model = ReadModelFields(bytes);
  } catch (const protozero::exception&) {
    Refuse(bytes, label);
  }
  if (!model) Refuse(bytes, label);
  return std::move(*model);
}

Names NamesOf(const std::vector<ValueInfoProto>& values) {
  Names names;
  for (const ValueInfoProto& value : values) names.push_back(value.name);
  return names;
}

std::string Label(const NodeProto& node) {
  if (!node.name.empty() || node.outputs.empty()) {
    return rt2::Text("node '{}' ({})", rt2::Printable(node.name), node.type);
  }
  return rt2::Text("the node that makes '{}' ({})", rt2::Printable(node.outputs[0]), node.type);
}

}  // namespace ge::onnx
