#include "compiler/lowering/precision/decisions.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/ir/op_def.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

constexpr std::string_view kNumberFormat = "_number_format";

std::string StorageKey(const Value& value) {
  return value.port() == 0 ? "_storage" : "_storage" + std::to_string(value.port());
}

std::optional<DataType> TypeIn(const Node& node, std::string_view key) {
  const auto* dtype = std::get_if<DataType>(node.FindAttr(key));
  return dtype != nullptr ? std::optional(*dtype) : std::nullopt;
}

void InferEncodedWeight(Inference& op) { op.SetOutput(0, op.dtype(0), op.dims(0)); }

void InferLookup(Inference& op) {
  const WeightFormat format = WeightFormatOf(*op.input(0)).value();
  const auto axis = op.attr<int64_t>("axis");
  op.SetOutput(0, rt2::LookupType(format.encoding, format.dtype),
               Dims{op.has(1) ? op.dims(1)[0] : format.shape[axis], format.shape[1 - axis]});
}

std::vector<OpDef> PrecisionOps() {
  return {{.name = "EncodedWeight",
           .doc = "A constant, and how it is stored.",
           .inputs = {"x", "codes", "zeros?", "scales?", "gains?"},
           .attrs = {{"encoding", AttrType::kString},
                     {"dtype", AttrType::kDataType},
                     {"shape", AttrType::kInts},
                     {"strides", AttrType::kInts},
                     {"transposed", false}},
           .internal = true,
           .infer = InferEncodedWeight},
          {.name = "Lookup",
           .doc = "Rows or columns of an EncodedWeight, as they are stored.",
           .inputs = {"weight", "indices?"},
           .attrs = {{"axis", AttrType::kInt}},
           .internal = true,
           .infer = InferLookup}};
}

const BuiltinOps kOps(PrecisionOps);

}  // namespace

std::optional<DataType> NumberFormatOf(const Node& node) { return TypeIn(node, kNumberFormat); }

void SetNumberFormat(Node& node, DataType format) {
  node.graph().SetAttr(node, kNumberFormat, format);
}

std::optional<DataType> StorageOf(const Value& value) {
  return TypeIn(value.producer(), StorageKey(value));
}

void SetStorage(const Value& value, DataType storage) {
  value.producer().graph().SetAttr(value.producer(), StorageKey(value), storage);
}

std::optional<WeightFormat> WeightFormatOf(const Value& value) {
  const Node& node = value.producer();
  if (!node.Is("EncodedWeight")) return std::nullopt;
  const auto codecs = rt2::Codecs();
  const auto codec =
      std::ranges::find(codecs, node.attr<std::string>("encoding"), &rt2::Codec::name);
  const auto& strides = node.attr<Ints>("strides");
  return WeightFormat{.encoding = static_cast<rt2::Encoding>(codec - codecs.begin()),
                      .dtype = node.attr<DataType>("dtype"),
                      .shape = node.attr<Ints>("shape"),
                      .strides = {.matrix_stride = strides[0],
                                  .row_stride = strides[1],
                                  .column_stride = strides[2],
                                  .taps = strides[3],
                                  .tap_stride = strides[4]},
                      .transposed = node.attr<bool>("transposed")};
}

// The node goes round the builder, which would fold a small one.
Value* AddEncodedWeight(std::vector<Value*> inputs, const WeightFormat& format) {
  const rt2::MatrixSource& at = format.strides;
  const Value& weight = *inputs[kUnencoded];
  Graph& graph = weight.producer().graph();
  Node& node =
      graph.AddNode({.type = "EncodedWeight",
                     .inputs = std::move(inputs),
                     .attrs = {{"encoding", std::string(rt2::CodecOf(format.encoding).name)},
                               {"dtype", format.dtype},
                               {"shape", format.shape},
                               {"strides", Ints{at.matrix_stride, at.row_stride, at.column_stride,
                                                at.taps, at.tap_stride}},
                               {"transposed", format.transposed}},
                     .name = weight.producer().name()});
  graph.SetType(*node.output(), weight.type());
  // It has the elements of its input, and so is the same constant.
  node.set_constant_number(*weight.producer().constant_number());
  return node.output();
}

Value* AddLookup(Builder& builder, Value* encoded, size_t axis, Value* indices) {
  return builder.Op("Lookup", {encoded, indices}, {{"axis", static_cast<int64_t>(axis)}});
}

}  // namespace ge
