// Each table's parts are made in statements of their own: the order in which a call's arguments are
// evaluated differs between compilers, and would reach the bytes.
#include "compiler/serial/encoder.h"

#include <array>
#include <limits>
#include <type_traits>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

constexpr size_t kMaxBytesInside = 64;
constexpr size_t kWeightAlignment = 64;
constexpr size_t kMaxBufferBytes = size_t{1} << 30U;  // FlatBuffers asserts at 2 GB.

size_t PaddingAfter(size_t size) {
  return (kWeightAlignment - size % kWeightAlignment) % kWeightAlignment;
}

// Flattens any attribute but a tensor.
struct AttrFields {
  void operator()(double value) { floats.push_back(value); }
  void operator()(const std::string& value) { strings.push_back(value); }
  void operator()(Expr value) { exprs.push_back(value); }
  void operator()(const Tensor& /*value*/) {}
  void operator()(int64_t value) { ints.push_back(value); }
  void operator()(bool value) { ints.push_back(value ? 1 : 0); }
  void operator()(DataType value) { ints.push_back(static_cast<int64_t>(value)); }
  template <class T>
  void operator()(const std::vector<T>& values) {
    for (const T& value : values) {
      if constexpr (std::is_same_v<T, Ints>) lengths.push_back(value.size());
      (*this)(value);
    }
  }

  Ints ints;
  std::vector<double> floats;
  std::vector<std::string> strings;
  std::vector<uint32_t> lengths;
  Dims exprs;
};

}  // namespace

uint32_t Encoder::TermFor(Expr expr) {
  if (const auto found = term_ids_.find(expr); found != term_ids_.end()) return found->second;
  const auto kind = static_cast<uint8_t>(expr.kind());
  if (expr.is_constant()) {
    terms_.push_back(fb::CreateTerm(builder_, kind, *expr.constant()));
  } else if (expr.kind() == Expr::Kind::kSymbol) {
    const auto name = builder_.CreateString(expr.symbol_name());
    terms_.push_back(fb::CreateTerm(builder_, kind, 0, name, expr.bounds().min, expr.bounds().max));
  } else {
    const auto operands = AddExprs({expr.operands().begin(), expr.operands().end()});
    terms_.push_back(fb::CreateTerm(builder_, kind, 0, 0, 0, 0, operands));
  }
  return term_ids_[expr] = terms_.size() - 1;
}

auto Encoder::AddExprs(const Dims& exprs) -> Offset<flatbuffers::Vector<uint32_t>> {
  std::vector<uint32_t> terms;
  terms.reserve(exprs.size());
  for (const Expr expr : exprs) terms.push_back(TermFor(expr));
  return builder_.CreateVector(terms);
}

uint32_t Encoder::BlobFor(const Tensor& tensor) {
  const size_t size = tensor.byte_size();
  const auto [entry, is_new] =
      blob_ids_.try_emplace({size > 0 ? tensor.identity() : nullptr, size}, blobs_.size());
  if (!is_new) return entry->second;
  if (weights_ == Weights::kOutside && size > kMaxBytesInside) {
    blobs_.push_back(fb::CreateBlob(builder_, 0, outside_size_, size));
    outside_.push_back(tensor);
    outside_size_ += size + PaddingAfter(size);
    return entry->second;
  }
  if (builder_.GetSize() + size > kMaxBufferBytes) {
    throw rt2::Error(rt2::Code::kLimitExceeded,
                     "tensors of more than 1 GB cannot be handed to a plug-in");
  }
  const auto bytes =
      builder_.CreateVector(reinterpret_cast<const uint8_t*>(tensor.bytes().data()), size);
  blobs_.push_back(fb::CreateBlob(builder_, bytes));
  return entry->second;
}

auto Encoder::AddTensor(const Tensor& tensor) -> Offset<fb::Tensor> {
  const std::optional<uint32_t> id = known_ != nullptr ? known_->Find(tensor) : std::nullopt;
  const bool is_known = id && known_->tensors()[*id].dtype() == tensor.dtype();
  const uint32_t source = is_known ? *id : BlobFor(tensor);
  return fb::CreateTensor(builder_, static_cast<uint8_t>(tensor.dtype()),
                          static_cast<uint8_t>(tensor.format()),
                          builder_.CreateVector(tensor.shape()), is_known, source);
}

auto Encoder::Add(std::string_view key, const Attr& attr) -> Offset<fb::Attr> {
  AttrFields fields;
  std::visit(fields, attr);
  const auto unless_empty = [&](const auto& values) {
    return values.empty() ? 0 : builder_.CreateVector(values);
  };
  const auto name = builder_.CreateString(key.data(), key.size());
  const auto ints = unless_empty(fields.ints);
  const auto floats = unless_empty(fields.floats);
  const auto strings = fields.strings.empty() ? 0 : builder_.CreateVectorOfStrings(fields.strings);
  const auto lengths = unless_empty(fields.lengths);
  const auto exprs = fields.exprs.empty() ? 0 : AddExprs(fields.exprs);
  const auto tensor = TypeOf(attr) == AttrType::kTensor ? AddTensor(std::get<Tensor>(attr)) : 0;
  return fb::CreateAttr(builder_, name, static_cast<uint8_t>(TypeOf(attr)), ints, floats, strings,
                        lengths, exprs, tensor);
}

auto Encoder::Add(const Attrs& attrs) -> Tables<fb::Attr> {
  std::vector<Offset<fb::Attr>> offsets;
  for (const auto& [key, attr] : attrs) offsets.push_back(Add(key, attr));
  return builder_.CreateVector(offsets);
}

auto Encoder::Add(const TensorType& type) -> Offset<fb::Type> {
  return fb::CreateType(builder_, static_cast<uint8_t>(type.dtype),
                        static_cast<uint8_t>(type.format), static_cast<uint8_t>(type.origin_format),
                        type.dims ? AddExprs(*type.dims) : 0);
}

auto Encoder::Add(const Check& check) -> Offset<fb::Check> {
  const uint32_t condition = TermFor(check.condition);
  const auto texts = builder_.CreateVectorOfStrings(check.texts);
  return fb::CreateCheck(builder_, condition, texts, AddExprs(check.values));
}

auto Encoder::Add(const Value* value) -> Offset<fb::Value> {
  const auto name = builder_.CreateString(value->name());
  const auto type = Add(value->type());
  const std::optional<Dims> elements =
      value->constant() == nullptr ? value->elements() : std::nullopt;
  return fb::CreateValue(builder_, name, type, elements ? AddExprs(*elements) : 0);
}

auto Encoder::Add(const Node* node) -> Offset<fb::Node> {
  std::vector<fb::ValueId> sources;
  for (const Value* input : node->inputs()) {
    sources.push_back(input != nullptr ? fb::ValueId(input->producer().id(), input->port())
                                       : fb::ValueId(std::numeric_limits<NodeId>::max(), 0));
  }
  std::vector<NodeId> predecessors;
  for (const Node* before : node->control_inputs()) predecessors.push_back(before->id());
  std::vector<Offset<fb::Graph>> bodies;
  for (size_t i = 0; i < node->subgraph_count(); ++i) bodies.push_back(Add(node->subgraph(i)));
  std::vector<fb::ElementBinding> bindings;
  for (const ElementBinding& read : node->shape_info().reads) {
    bindings.emplace_back(TermFor(read.symbol), read.input, read.element);
  }
  const auto type = builder_.CreateString(node->type());
  const auto name = builder_.CreateString(node->name());
  const auto inputs = builder_.CreateVectorOfStructs(sources);
  const auto control_inputs = builder_.CreateVector(predecessors);
  const auto attrs = Add(node->attrs());
  const auto outputs = AddEach(node->outputs());
  const auto subgraphs = builder_.CreateVector(bodies);
  const auto checks = AddEach(node->shape_info().checks);
  const auto reads = builder_.CreateVectorOfStructs(bindings);
  const auto result_sizes = AddExprs(node->shape_info().result_sizes);
  return fb::CreateNode(builder_, node->id(), type, name, inputs, control_inputs, attrs, outputs,
                        subgraphs, checks, reads, result_sizes);
}

auto Encoder::Add(const Graph& graph) -> Offset<fb::Graph> {
  const auto name = builder_.CreateString(graph.name());
  const auto attrs = Add(graph.attrs());
  const auto checks = AddEach(graph.checks());
  const auto nodes = AddEach(graph.Nodes());
  return fb::CreateGraph(builder_, name, graph.id_limit(), attrs, checks, nodes);
}

auto Encoder::AddPool() -> Offset<fb::Pool> {
  const auto terms = builder_.CreateVector(terms_);
  return fb::CreatePool(builder_, terms, builder_.CreateVector(blobs_));
}

void Encoder::WriteWeights(const std::function<void(std::span<const std::byte>)>& write) const {
  static constexpr std::array<std::byte, kWeightAlignment> kZeros = {};
  for (const Tensor& tensor : outside_) {
    write(tensor.bytes());
    write(std::span(kZeros).first(PaddingAfter(tensor.byte_size())));
  }
}

}  // namespace ge
