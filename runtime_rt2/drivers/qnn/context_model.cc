// It lists the fields that are allowed, since ONNX may gain other ways to name a file. Every
// occurrence of a field is checked, because protobuf merges those that repeat.
#include "runtime_rt2/drivers/qnn/context_model.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <protozero/pbf_reader.hpp>
#include <stdexcept>
#include <string>

namespace rt2::drivers {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

void Require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error("it is not an embedded QNN context alone: " + otherwise);
}

template <class T>
bool IsAmong(T value, std::initializer_list<T> choices) {
  return std::ranges::find(choices, value) != choices.end();
}

std::string_view BytesOf(pbf_reader& field) {
  Require(field.wire_type() == pbf_wire_type::length_delimited, "a field has the wrong type");
  const protozero::data_view bytes = field.get_view();
  return {bytes.data(), bytes.size()};
}

pbf_reader MessageOf(pbf_reader& field) {
  const std::string_view bytes = BytesOf(field);
  return {bytes.data(), bytes.size()};
}

void SkipHarmless(pbf_reader& field, std::initializer_list<uint32_t> harmless,
                  const std::string& message) {
  Require(IsAmong(field.tag(), harmless),
          "its " + message + " has the field " + std::to_string(field.tag()));
  field.skip();
}

// Returns whether it says that the context is embedded.
bool CheckAttribute(pbf_reader attribute) {
  enum : uint8_t { kName = 1, kInteger = 3, kString = 4, kDoc = 13, kType = 20 };
  std::string_view name;
  int64_t integer = 0;
  while (attribute.next()) {
    if (attribute.tag() == kName) {
      name = BytesOf(attribute);
    } else if (attribute.tag() == kInteger && attribute.wire_type() == pbf_wire_type::varint) {
      integer = attribute.get_int64();
    } else {
      SkipHarmless(attribute, {kString, kDoc, kType}, "AttributeProto");
    }
  }
  Require(name != "embed_mode" || integer == 1, "it names a file that holds the context");
  return name == "embed_mode";
}

void CheckNode(pbf_reader node) {
  enum : uint8_t { kInput = 1, kOutput, kName, kOpType, kAttribute, kDoc, kDomain };
  std::string_view op_type;
  std::string_view domain;
  for (pbf_reader header = node; header.next();) {
    if (header.tag() == kOpType || header.tag() == kDomain) {
      std::string_view& text = header.tag() == kOpType ? op_type : domain;
      text = BytesOf(header);
    } else {
      SkipHarmless(header, {kInput, kOutput, kName, kAttribute, kDoc}, "NodeProto");
    }
  }
  Require(op_type == "EPContext" && domain == "com.microsoft",
          "it has a node of type '" + std::string(op_type.substr(0, 80)) + "'");
  bool embedded = false;
  while (node.next(kAttribute)) embedded |= CheckAttribute(MessageOf(node));
  Require(embedded, "it has no embed_mode");
}

int CheckGraph(pbf_reader graph) {
  enum : uint8_t { kNode = 1, kName, kDoc = 10, kInput, kOutput, kValueInfo };
  int nodes = 0;
  while (graph.next()) {
    if (graph.tag() == kNode) {
      CheckNode(MessageOf(graph));
      ++nodes;
    } else {
      SkipHarmless(graph, {kName, kDoc, kInput, kOutput, kValueInfo}, "GraphProto");
    }
  }
  return nodes;
}

void CheckModel(pbf_reader model) {
  enum : uint8_t {
    kIrVersion = 1,
    kProducer,
    kProducerVersion,
    kDomain,
    kVersion,
    kDoc,
    kGraph,
    kOpset,
    kMetadata = 14
  };
  int nodes = 0;
  while (model.next()) {
    if (model.tag() == kGraph) {
      nodes += CheckGraph(MessageOf(model));
    } else {
      SkipHarmless(
          model,
          {kIrVersion, kProducer, kProducerVersion, kDomain, kVersion, kDoc, kOpset, kMetadata},
          "ModelProto");
    }
  }
  Require(nodes > 0, "it has no node");
}

}  // namespace

void RequireEmbeddedContextsOnly(std::string_view model) {
  try {
    CheckModel({model.data(), model.size()});
  } catch (const protozero::exception&) {
    Require(false, "it is not a whole ONNX file");
  }
}

}  // namespace rt2::drivers
