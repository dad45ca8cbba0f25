#include "compiler/serial/decoder.h"

#include <limits>
#include <string>
#include <utility>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

constexpr NodeId kMaxIds = 1U << 25U;

template <class Result, class Stored, class Convert>
std::vector<Result> ListOf(const flatbuffers::Vector<Stored>* stored, Convert convert) {
  std::vector<Result> list;
  if (stored == nullptr) return list;
  for (const auto item : *stored) list.push_back(convert(item));
  return list;
}

std::vector<std::string> Strings(const Decoder::Tables<flatbuffers::String>* stored) {
  return ListOf<std::string>(stored, [](const flatbuffers::String* text) { return text->str(); });
}

template <class T>
T Only(const std::vector<T>& list) {
  if (list.size() != 1) ThrowDamaged("an attribute");
  return list.front();
}

DataType ToDataType(int64_t number) {
  const auto dtype = static_cast<DataType>(number);
  if (number != static_cast<int64_t>(dtype) ||
      (dtype != DataType::kUndefined && rt2::SizeOf(dtype) == 0)) {
    ThrowDamaged("a data type");
  }
  return dtype;
}

std::vector<Ints> Unflatten(std::span<const int64_t> ints,
                            const flatbuffers::Vector<uint32_t>* lengths) {
  return ListOf<Ints>(lengths, [&](uint32_t length) {
    if (length > ints.size()) ThrowDamaged("an attribute");
    const auto list = std::exchange(ints, ints.subspan(length)).first(length);
    return Ints(list.begin(), list.end());
  });
}

Decoder::Bytes ReadBlob(const fb::Blob& blob, const Decoder::Bytes& weights) {
  if (blob.bytes() != nullptr) {
    const auto bytes = std::as_bytes(std::span(blob.bytes()->data(), blob.bytes()->size()));
    const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
    return {*copy, copy};
  }
  if (blob.offset() > weights.bytes.size() || blob.size() > weights.bytes.size() - blob.offset()) {
    ThrowDamaged("its weights");
  }
  return {weights.bytes.subspan(blob.offset(), blob.size()), weights.owner};
}

Node& StoredNode(const Graph& graph, NodeId id) {
  Node* node = graph.Find(id);
  if (node == nullptr) ThrowDamaged("an edge");
  return *node;
}

void Connect(const fb::Node& stored, Graph& graph) {
  Node& node = StoredNode(graph, stored.id());
  size_t port = 0;
  for (const fb::ValueId* input : *stored.inputs()) {
    const bool is_open = input->node() == std::numeric_limits<NodeId>::max();
    graph.SetInput(node, port++,
                   is_open ? nullptr : StoredNode(graph, input->node()).output(input->port()));
  }
  for (const NodeId before : *stored.control_inputs())
    graph.AddControlEdge(StoredNode(graph, before), node);
}

}  // namespace

void ThrowDamaged(std::string_view what) {
  throw rt2::Error(rt2::Code::kCorruptModel, "it is damaged in {}", what);
}

Decoder::Decoder(const fb::Pool& pool, const Bytes& weights, const ConstantTable* known)
    : known_(known) {
  for (const fb::Term* term : *pool.terms()) terms_.push_back(ReadTerm(*term));
  for (const fb::Blob* blob : *pool.blobs()) blobs_.push_back(ReadBlob(*blob, weights));
}

Expr Decoder::ReadTerm(const fb::Term& term) const {
  const auto kind = static_cast<Expr::Kind>(term.kind());
  if (kind == Expr::Kind::kConstant) return term.value();
  if (kind == Expr::Kind::kSymbol) {
    if (term.symbol() == nullptr || term.min() > term.max()) ThrowDamaged("a symbol");
    return Expr::Symbol(term.symbol()->str(), {term.min(), term.max()});
  }
  return Combine(kind, ReadExprs(term.operands()));
}

Expr Decoder::ExprAt(uint32_t index) const {
  if (index >= terms_.size()) ThrowDamaged("an expression");
  return terms_[index];
}

Dims Decoder::ReadExprs(const flatbuffers::Vector<uint32_t>* indices) const {
  return ListOf<Expr>(indices, [&](uint32_t index) { return ExprAt(index); });
}

Tensor Decoder::ReadTensor(const fb::Tensor& tensor) const {
  Ints shape(tensor.shape()->begin(), tensor.shape()->end());
  const auto format = static_cast<Format>(tensor.format());
  if (tensor.is_known()) {
    if (known_ == nullptr || tensor.source() >= known_->tensors().size())
      ThrowDamaged("a constant");
    return known_->tensors()[tensor.source()].Reshaped(std::move(shape)).WithFormat(format);
  }
  if (tensor.source() >= blobs_.size()) ThrowDamaged("a constant");
  const Bytes& blob = blobs_[tensor.source()];
  return Tensor(ToDataType(tensor.dtype()), std::move(shape), blob.bytes, blob.owner)
      .WithFormat(format);
}

Attr Decoder::Read(const fb::Attr& attr) const {
  Ints ints = ListOf<int64_t>(attr.ints(), std::identity());
  std::vector<double> floats = ListOf<double>(attr.floats(), std::identity());
  switch (static_cast<AttrType>(attr.type())) {
    case AttrType::kInt:
      return Only(ints);
    case AttrType::kFloat:
      return Only(floats);
    case AttrType::kBool:
      return Only(ints) != 0;
    case AttrType::kString:
      return Only(Strings(attr.strings()));
    case AttrType::kDataType:
      return ToDataType(Only(ints));
    case AttrType::kTensor:
      if (attr.tensor() == nullptr) break;
      return ReadTensor(*attr.tensor());
    case AttrType::kInts:
      return ints;
    case AttrType::kFloats:
      return floats;
    case AttrType::kBools:
      return std::vector<bool>(ints.begin(), ints.end());
    case AttrType::kStrings:
      return Strings(attr.strings());
    case AttrType::kDataTypes:
      return ListOf<DataType>(attr.ints(), ToDataType);
    case AttrType::kIntLists:
      return Unflatten(ints, attr.lengths());
    case AttrType::kExprs:
      return ReadExprs(attr.exprs());
  }
  ThrowDamaged("an attribute");
}

Attrs Decoder::Read(const Tables<fb::Attr>& attrs) const {
  Attrs result;
  for (const fb::Attr* attr : attrs) result.emplace(attr->key()->str(), Read(*attr));
  return result;
}

TensorType Decoder::Read(const fb::Type& type) const {
  return {ToDataType(type.dtype()),
          type.dims() != nullptr ? std::optional(ReadExprs(type.dims())) : std::nullopt,
          static_cast<Format>(type.format()), static_cast<Format>(type.origin_format())};
}

Check Decoder::Read(const fb::Check& check) const {
  return {ExprAt(check.condition()), Strings(check.texts()), ReadExprs(check.values())};
}

void Decoder::AddNode(const fb::Node& stored, Graph& graph) const {
  graph.SkipIdsBelow(stored.id());
  Node& node = graph.AddNode({.type = stored.type()->str(),
                              .attrs = Read(*stored.attrs()),
                              .output_count = stored.outputs()->size(),
                              .name = stored.name()->str(),
                              .subgraphs = ReadEach(*stored.subgraphs())});
  for (Value* output : node.outputs()) {
    const fb::Value& value = *stored.outputs()->Get(output->port());
    graph.SetName(*output, value.name()->str());
    graph.SetType(
        *output, Read(*value.type()),
        value.elements() != nullptr ? std::optional(ReadExprs(value.elements())) : std::nullopt);
  }
  const auto read_binding = [&](const fb::ElementBinding* read) {
    return ElementBinding{ExprAt(read->symbol()), read->input(), read->element()};
  };
  graph.SetShapeInfo(
      node, {ReadEach(*stored.checks()), ListOf<ElementBinding>(stored.reads(), read_binding),
             ReadExprs(stored.result_sizes())});
}

std::unique_ptr<Graph> Decoder::Read(const fb::Graph& stored) const {
  if (stored.id_limit() > kMaxIds) ThrowDamaged("its node ids");
  auto graph = std::make_unique<Graph>(stored.name()->str());
  for (auto& [key, attr] : Read(*stored.attrs())) graph->SetAttr(key, std::move(attr));
  graph->SetChecks(ReadEach(*stored.checks()));
  for (const fb::Node* node : *stored.nodes()) {
    if (node->id() < graph->id_limit() || node->id() >= stored.id_limit())
      ThrowDamaged("its node ids");
    AddNode(*node, *graph);
  }
  graph->SkipIdsBelow(stored.id_limit());
  for (const fb::Node* node : *stored.nodes()) Connect(*node, *graph);
  return graph;
}

}  // namespace ge
