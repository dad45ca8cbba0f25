#include "compiler/onnx/export/writers.h"

#include <filesystem>
#include <optional>
#include <protozero/pbf_writer.hpp>
#include <protozero/varint.hpp>

#include "compiler/onnx/export/export.h"
#include "compiler/onnx/proto/data_types.h"
#include "compiler/onnx/proto/fields.h"
#include "compiler/onnx/proto/message.h"
#include "compiler/onnx/proto/model.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/large_strings.h"
#include "runtime_rt2/base/leased_mapping.h"

namespace ge::onnx {
namespace {

using protozero::pbf_writer;

// Protobuf's own readers stop at 2 GiB.
constexpr uint64_t kMaxInlineBytes = 2'000'000'000;
// Smaller tensors stay in the model, since readers want sizes and axes at hand.
constexpr size_t kMinExternalBytes = 1024;
constexpr size_t kExternalAlignment = 4096;

std::string ValueInfo(std::string_view name, const TensorType& type) {
  std::string shape;
  for (const Expr size : type.dims.value_or(Dims())) {
    std::string dimension;
    if (size.is_constant()) {
      pbf_writer(dimension).add_int64(field::dimension::kSize, *size.constant());
    } else if (size.kind() == Expr::Kind::kSymbol && size.symbol_name().ends_with(']')) {
      // Only the symbols of the model's inputs mean the same everywhere.
      pbf_writer(dimension).add_string(field::dimension::kName, size.symbol_name());
    }
    pbf_writer(shape).add_message(field::shape::kDimension, dimension);
  }
  std::string tensor;
  pbf_writer(tensor).add_int64(field::tensor_type::kElementType, NumberOf(type.dtype));
  if (type.dims) pbf_writer(tensor).add_message(field::tensor_type::kShape, shape);
  std::string kind;
  pbf_writer(kind).add_message(field::type::kTensor, tensor);
  std::string info;
  pbf_writer(info).add_string(field::value_info::kName, name.data(), name.size());
  if (type.dtype != DataType::kUndefined)
    pbf_writer(info).add_message(field::value_info::kType, kind);
  return info;
}

// Writes the value of an attribute, and returns its field, or 0 if there is none to write.
struct AttributeValue {
  pbf_writer& out;

  uint32_t operator()(int64_t value) const { return Add(field::attribute::kInt, value); }
  uint32_t operator()(bool value) const { return (*this)(int64_t{value}); }
  uint32_t operator()(DataType value) const { return (*this)(NumberOf(value)); }
  uint32_t operator()(double value) const { return Add(field::attribute::kFloat, value); }
  uint32_t operator()(const std::string& value) const {
    return Add(field::attribute::kString, value);
  }
  uint32_t operator()(const Ints& list) const { return AddEach(field::attribute::kInts, list); }
  uint32_t operator()(const std::vector<double>& list) const {
    return AddEach(field::attribute::kFloats, list);
  }
  uint32_t operator()(const std::vector<std::string>& list) const {
    return AddEach(field::attribute::kStrings, list);
  }
  uint32_t operator()(const auto& /*other*/) const {
    throw rt2::Error(rt2::Code::kInternal,
                     "an exported node has an attribute that ONNX cannot hold");
  }

  uint32_t Add(uint32_t at, int64_t value) const {
    out.add_int64(at, value);
    return at;
  }
  uint32_t Add(uint32_t at, double value) const {
    out.add_float(at, static_cast<float>(value));
    return at;
  }
  uint32_t Add(uint32_t at, const std::string& value) const {
    out.add_string(at, value);
    return at;
  }
  uint32_t AddEach(uint32_t at, const auto& list) const {
    for (const auto& value : list) Add(at, value);
    return list.empty() ? 0 : at;
  }
};

void AddAttribute(pbf_writer& node, const std::string& name, uint32_t value_field,
                  std::string value) {
  if (value_field == 0) return;
  pbf_writer attribute(value);
  attribute.add_string(field::attribute::kName, name);
  attribute.add_int32(field::attribute::kType, field::attribute::TypeOf(value_field));
  node.add_message(field::node::kAttribute, value);
}

std::string TensorHead(const std::string& name, const Tensor& tensor, bool four_bits = false) {
  std::string head;
  pbf_writer out(head);
  for (const int64_t size : tensor.shape()) out.add_int64(field::tensor::kDims, size);
  out.add_int64(field::tensor::kDataType, NumberOf(tensor.dtype(), four_bits ? 4 : 0));
  out.add_string(field::tensor::kName, name);
  return head;
}

class DataFile {
 public:
  explicit DataFile(const std::string& path)
      : name_(std::filesystem::path(path).filename()), file_(path) {}

  // Returns the fields that say where the tensor is.
  std::string Append(const Tensor& tensor) {
    const size_t gap = -size_ % kExternalAlignment;
    file_.Write(std::string(gap, '\0'));
    file_.Write(tensor.bytes());
    const std::string offset = std::to_string(size_ + gap);
    size_ += gap + tensor.byte_size();
    std::string fields;
    pbf_writer out(fields);
    for (const auto& [key, value] : {std::pair("location", name_),
                                     {"offset", offset},
                                     {"length", std::to_string(tensor.byte_size())}}) {
      pbf_writer entry(out, field::tensor::kExternalData);
      entry.add_string(field::entry::kKey, key);
      entry.add_string(field::entry::kValue, value);
    }
    out.add_int32(field::tensor::kDataLocation, 1);
    return fields;
  }
  void Commit() { file_.Commit(); }

 private:
  std::string name_;
  rt2::AtomicFile file_;
  size_t size_ = 0;
};

// Readers refuse a version newer than their own, so it is no higher than the opset needs.
int64_t IrVersionFor(int64_t opset) { return opset <= 18 ? 8 : opset <= 20 ? 9 : 13; }

std::string ModelHead(int64_t opset, bool microsoft_domain, const rt2::Metadata& metadata) {
  std::string head;
  pbf_writer out(head);
  out.add_int64(field::model::kIrVersion, IrVersionFor(opset));
  const auto add_text = [&](uint32_t at, const std::string& text) {
    if (!text.empty()) out.add_string(at, text);
  };
  add_text(field::model::kProducerName,
           metadata.producer_name.empty() ? "omkit" : metadata.producer_name);
  add_text(field::model::kProducerVersion, metadata.producer_version);
  add_text(field::model::kDomain, metadata.domain);
  if (metadata.version != 0) out.add_int64(field::model::kVersion, metadata.version);
  add_text(field::model::kDocString, metadata.description);
  for (const auto& [key, value] : metadata.custom) {
    pbf_writer entry(out, field::model::kMetadata);
    entry.add_string(field::entry::kKey, key);
    entry.add_string(field::entry::kValue, value);
  }
  pbf_writer(out, field::model::kOpset).add_int64(field::opset::kVersion, opset);
  if (microsoft_domain) {
    pbf_writer entry(out, field::model::kOpset);
    entry.add_string(field::opset::kDomain, std::string(kMicrosoftDomain));
    entry.add_int64(field::opset::kVersion, 1);
  }
  return head;
}

}  // namespace

GraphWriter::GraphWriter(std::string_view name, const std::string& description) {
  pbf_writer(bytes_).add_string(field::graph::kName, name.empty() ? "graph" : std::string(name));
  if (!description.empty()) pbf_writer(bytes_).add_string(field::graph::kDocString, description);
}

void GraphWriter::AddInput(std::string_view name, const TensorType& type) {
  pbf_writer(bytes_).add_message(field::graph::kInput, ValueInfo(name, type));
}

void GraphWriter::AddOutput(std::string_view name, const TensorType& type) {
  pbf_writer(bytes_).add_message(field::graph::kOutput, ValueInfo(name, type));
}

void GraphWriter::AddValueInfo(std::string_view name, const TensorType& type) {
  pbf_writer(bytes_).add_message(field::graph::kValueInfo, ValueInfo(name, type));
}

void GraphWriter::AddNode(const NodeRecord& node) {
  node_types_.push_back(node.type);
  std::string bytes;
  pbf_writer out(bytes);
  for (const std::string& input : node.inputs) out.add_string(field::node::kInput, input);
  for (const std::string& output : node.outputs) out.add_string(field::node::kOutput, output);
  out.add_string(field::node::kName, node.name);
  out.add_string(field::node::kType, node.type);
  if (!node.domain.empty()) out.add_string(field::node::kDomain, std::string(node.domain));
  for (const auto& [name, attr] : node.attrs) {
    std::string value;
    pbf_writer value_out(value);
    const uint32_t value_field = std::visit(AttributeValue{value_out}, attr);
    AddAttribute(out, name, value_field, value);
  }
  for (const auto& [name, subgraph] : node.subgraphs) {
    AddAttribute(out, name, field::attribute::kGraph,
                 FieldHead(field::attribute::kGraph, subgraph->bytes().size()) + subgraph->bytes());
  }
  bytes_ += FieldHead(field::graph::kNode, bytes.size());
  bytes_ += bytes;
}

std::string NameTable::New(std::string_view wanted) {
  const std::string stem(wanted.empty() ? "t" : wanted);
  std::string name = stem;
  while (!last_suffixes_.emplace(name, 0).second)
    name = rt2::Text("{}_{}", stem, ++last_suffixes_[stem]);
  return name;
}

std::string ModelWriter::Constant(const Tensor& tensor, std::string_view wanted_name) {
  const auto [at, added] = positions_.try_emplace(
      {tensor.identity(), tensor.dtype(), tensor.shape()}, initializers_.size());
  if (added) initializers_.emplace_back(NewName(wanted_name), tensor);
  return initializers_[at->second].first;
}

std::string ModelWriter::FourBitConstant(const Tensor& bytes, std::string_view wanted_name) {
  std::string& name = four_bit_names_[{bytes.identity(), bytes.shape()}];
  if (!name.empty()) return name;
  const std::span<const std::byte> codes = bytes.bytes();
  std::vector<std::byte> packed((codes.size() + 1) / 2);
  for (size_t i = 0; i < codes.size(); ++i)
    packed[i / 2] |= (codes[i] & std::byte{0xF}) << (i % 2 * 4);
  const Ints shape = {std::ssize(packed)};
  name = Constant({DataType::kUint8, shape, std::move(packed)}, wanted_name);
  unpacked_[name] = bytes;
  return name;
}

bool ModelWriter::FitsOneMessage(const GraphWriter& graph) const {
  uint64_t total = graph.bytes().size();
  for (const auto& [name, tensor] : initializers_) total += tensor.byte_size();
  return total <= kMaxInlineBytes;
}

std::vector<ModelWriter::Piece> ModelWriter::Pieces(
    const GraphWriter& graph, const rt2::Metadata& metadata,
    const std::function<std::string(const Tensor&)>& place) const {
  std::vector<Piece> pieces = {{"", std::as_bytes(std::span(graph.bytes()))}};
  uint64_t graph_size = graph.bytes().size();
  for (const auto& [name, tensor] : initializers_) {
    const bool external = place && tensor.byte_size() >= kMinExternalBytes;
    const std::span<const std::byte> raw = external ? std::span<const std::byte>() : tensor.bytes();
    const auto unpacked = unpacked_.find(name);
    const bool four_bits = unpacked != unpacked_.end();
    const std::string head =
        TensorHead(name, four_bits ? unpacked->second : tensor, four_bits) +
        (external ? place(tensor) : FieldHead(field::tensor::kRawData, raw.size()));
    pieces.emplace_back(FieldHead(field::graph::kInitializer, head.size() + raw.size()) + head,
                        raw);
    graph_size += pieces.back().first.size() + raw.size();
  }
  pieces[0].first = ModelHead(opset_, needs_microsoft_domain_, metadata) +
                    FieldHead(field::model::kGraph, graph_size);
  return pieces;
}

void ModelWriter::Save(const GraphWriter& graph, const rt2::Metadata& metadata,
                       const std::string& path) const {
  std::optional<DataFile> data;
  std::function<std::string(const Tensor&)> place;
  if (!FitsOneMessage(graph)) {
    data.emplace(ExportedDataPath(path));
    place = [&](const Tensor& tensor) { return data->Append(tensor); };
  }
  const std::vector<Piece> pieces = Pieces(graph, metadata, place);
  rt2::AtomicFile file(path);
  for (const auto& [head, raw] : pieces) {
    file.Write(head);
    file.Write(raw);
  }
  rt2::LeasedMapping::ConfirmAll();
  if (data) data->Commit();
  file.Commit();
}

void ModelWriter::WriteTo(std::string& bytes, const GraphWriter& graph) const {
  if (!FitsOneMessage(graph)) {
    throw rt2::Error(rt2::Code::kLimitExceeded,
                     "the weights of one part exceed the 2 GB that an ONNX message holds; keep a "
                     "node in its middle on the CPU with --keep_dtype");
  }
  const std::vector<Piece> pieces = Pieces(graph, {}, nullptr);
  size_t size = 0;
  for (const auto& [head, raw] : pieces) size += head.size() + raw.size();
  rt2::ClearWithRoom(bytes, size);
  for (const auto& [head, raw] : pieces)
    bytes.append(head).append(reinterpret_cast<const char*>(raw.data()), raw.size());
  rt2::LeasedMapping::ConfirmAll();
}

}  // namespace ge::onnx
