// What we need of an ONNX file, as plain structures. All text but the metadata is a view of the
// file's bytes, and tensors stay encoded until something asks for them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/attribute.h"
#include "runtime_rt2/api/metadata.h"

namespace ge::onnx {

inline constexpr std::string_view kDefaultDomain = "ai.onnx";
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
inline constexpr int64_t kNewestOpset = 29;
inline constexpr int64_t kMaxNodes = 10'000'000;

using Names = std::vector<std::string_view>;
using Opsets = std::map<std::string_view, int64_t>;

struct GraphProto;

struct TensorProto {
  std::string_view name;
  std::string_view message;  // A TensorProto, or a SparseTensorProto.
  bool sparse = false;
};

// A tensor, or a sequence of them.
struct TypeProto {
  int64_t element_type = 0;
  bool is_sequence = false;
};

// At most one of the last four is set; none for a kind that no supported op has.
struct AttributeProto {
  std::string_view name;
  std::string_view reference;  // To an attribute of the enclosing function.
  std::optional<Attr> value;
  std::optional<TensorProto> tensor;
  std::unique_ptr<GraphProto> graph;
  std::optional<TypeProto> type;
};

struct NodeProto {
  std::string_view name;
  std::string_view domain = kDefaultDomain;
  std::string_view type;
  std::string_view overload;
  Names inputs;
  Names outputs;
  std::vector<AttributeProto> attributes;
  Names captures;  // What its subgraphs read from outside, each once.
};

struct DimensionProto {
  std::optional<int64_t> size;
  std::string_view name;
};

struct ValueInfoProto {
  std::string_view name;
  std::string_view other_kind;  // Such as "sequence"; empty for a tensor.
  int64_t element_type = 0;
  std::optional<std::vector<DimensionProto>> shape;
};

struct GraphProto {
  std::string_view name;
  std::string_view doc_string;
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

struct FunctionProto {
  std::string_view name;
  std::string_view domain = kDefaultDomain;
  std::string_view overload;
  Names inputs;
  Names outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
  Opsets opsets;
};

struct ModelProto {
  int64_t ir_version = 0;
  Opsets opsets;
  GraphProto graph;
  std::vector<FunctionProto> functions;
  rt2::Metadata metadata;
};

// `label` is what messages call the file. Throws Error(kCorruptModel), saying what the bytes are
// if they are something that people mistake for a model.
ModelProto ReadModel(std::string_view bytes, const std::string& label);

Names NamesOf(const std::vector<ValueInfoProto>& values);

// "node 'conv1' (Conv)". A node without a name is known by its first output.
std::string Label(const NodeProto& node);

}  // namespace ge::onnx
