#include "compiler/onnx/import/labels.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <utility>

#include "compiler/onnx/import/schedule.h"
#include "compiler/onnx/proto/data_types.h"
#include "compiler/onnx/proto/fields.h"
#include "compiler/onnx/proto/message.h"
#include "runtime_rt2/base/error.h"

namespace ge::onnx {
namespace {

using Strings = std::vector<std::string>;

constexpr int64_t kStringType = 8;

// Nothing for any other tensor. One that is damaged is reported when it is loaded.
std::optional<Strings> StringVectorIn(const TensorProto& tensor) {
  if (tensor.sparse) return std::nullopt;
  Strings strings;
  Ints dims;
  try {
    for (Message message(tensor.message); message.Next();) {
      if (message.field() == field::tensor::kDims) message.AppendInts(dims);
      if (message.field() == field::tensor::kStringData) strings.emplace_back(message.Bytes());
    }
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
  if (strings.empty() || dims != Ints{std::ssize(strings)}) return std::nullopt;
  return strings;
}

template <class T>
const T* Find(const NodeProto& node, std::string_view key) {
  const auto found = std::ranges::find(node.attributes, key, &AttributeProto::name);
  return found != node.attributes.end() && found->value ? std::get_if<T>(&*found->value) : nullptr;
}

void Replace(NodeProto& node, std::string_view old_key, std::string_view key, Attr value) {
  std::erase_if(node.attributes,
                [&](const AttributeProto& old) { return old.name == old_key || old.name == key; });
  node.attributes.push_back({.name = key, .value = std::move(value)});
}

std::string ToJson(const nlohmann::json& list) {
  return list.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

bool Is(const NodeProto& node, std::string_view type, std::string_view domain = kDefaultDomain) {
  return node.type == type && node.domain == domain;
}

// Whether it only rearranges or chooses among the elements of its first input.
bool Moves(const NodeProto& node) {
  constexpr std::string_view kTypes[] = {"Concat",    "Flatten",  "Gather", "GatherElements",
                                         "Identity",  "Reshape",  "Slice",  "Squeeze",
                                         "Transpose", "Unsqueeze"};
  return Is(node, "ArrayFeatureExtractor", kMlDomain) ||
         std::ranges::any_of(kTypes, [&](std::string_view type) { return Is(node, type); });
}

// All strings of a model share one numbering, in the order in which they are met. So the labels of
// its classifier are numbered as the columns of its scores are.
class Labels {
 public:
  explicit Labels(GraphProto& graph) : graph_(graph) {
    for (const TensorProto& tensor : graph.initializers) {
      if (std::optional<Strings> strings = StringVectorIn(tensor))
        unread_[tensor.name] = std::move(*strings);
    }
  }

  void Visit(NodeProto& node) {
    for (const std::string_view name : node.inputs) NumberConstant(name);
    if (node.outputs.empty()) return;
    const std::string_view input = node.inputs.empty() ? "" : node.inputs[0];
    const std::string_view output = node.outputs[0];
    if (Is(node, "Identity") && maps_.contains(input)) {
      maps_[output] = maps_[input];
    } else if (numbered_.contains(input) && (Moves(node) || KeepsStrings(node))) {
      numbered_.insert(output);
    } else {
      for (const Names* names : {&node.inputs, &node.captures}) {
        for (const std::string_view name : *names) RequireNumbers(node, name);
      }
      if (Is(node, "ZipMap", kMlDomain)) {
        maps_[output] = KeysOf(node);
      } else if (node.domain == kMlDomain && NumberResults(node)) {
        numbered_.insert(output);
      }
    }
  }

  std::vector<std::string> Finish(const Names& outputs, rt2::Metadata& metadata) {
    std::vector<std::string> notes;
    for (const std::string_view name : outputs) {
      NumberConstant(name);
      const bool is_map = maps_.contains(name);
      if (!is_map && !numbered_.contains(name)) continue;
      const std::string key = rt2::Text("{}.{}", is_map ? "zipmap" : "labels", name);
      metadata.custom[key] = is_map ? maps_[name] : ToJson(strings_);
      notes.push_back(
          rt2::Text("output '{}' is {}. The labels are in the OM's metadata, under '{}'.", name,
                    is_map ? "a tensor with a column for each label, in place of a list of maps"
                           : "the number of each label, from 0, in place of its string",
                    key));
      for (ValueInfoProto& output : graph_.outputs) {
        if (output.name == name) output = {.name = name};
      }
    }
    for (NodeProto& constant : constants_) {
      const std::string_view name = constant.outputs[0];
      std::erase_if(graph_.initializers, [&](const auto& tensor) { return tensor.name == name; });
      std::erase_if(graph_.inputs, [&](const auto& input) { return input.name == name; });
      graph_.nodes.push_back(std::move(constant));
    }
    return notes;
  }

 private:
  Ints Number(const Strings& labels) {
    Ints numbers;
    for (const std::string& label : labels) {
      const auto [known, added] = numbers_.try_emplace(label, std::ssize(strings_));
      if (added) strings_.push_back(label);
      numbers.push_back(known->second);
    }
    return numbers;
  }

  void NumberConstant(std::string_view name) {
    const auto strings = unread_.extract(name);
    if (strings.empty()) return;
    NodeProto constant = {.type = "Constant", .outputs = {name}};
    constant.attributes.push_back({.name = "value_ints", .value = Number(strings.mapped())});
    constants_.push_back(std::move(constant));
    numbered_.insert(name);
  }

  // Converters end with a Cast from strings to strings.
  static bool KeepsStrings(NodeProto& node) {
    const auto* to = Is(node, "Cast") ? Find<int64_t>(node, "to") : nullptr;
    if (to == nullptr || *to != kStringType) return false;
    Replace(node, "to", "to", NumberOf(DataType::kInt64));
    return true;
  }

  static std::string KeysOf(const NodeProto& node) {
    const auto* strings = Find<Strings>(node, "classlabels_strings");
    if (strings != nullptr && !strings->empty()) return ToJson(*strings);
    const auto* integers = Find<Ints>(node, "classlabels_int64s");
    return ToJson(integers != nullptr ? *integers : Ints());
  }

  // False if it gives no strings.
  bool NumberResults(NodeProto& node) {
    const bool encodes = node.type == "LabelEncoder";
    const std::string_view key = encodes ? "values_strings" : "classlabels_strings";
    const auto* strings = Find<Strings>(node, key);
    if (strings == nullptr || strings->empty()) return false;
    if (!encodes) {
      const bool of_trees = node.type == "TreeEnsembleClassifier";
      Replace(node, key, of_trees ? "classlabels_int64s" : "classlabels_ints", Number(*strings));
      return true;
    }
    Replace(node, key, "values_int64s", Number(*strings));
    const auto* otherwise = Find<std::string>(node, "default_string");
    Replace(node, "default_string", "default_int64",
            Number({otherwise != nullptr ? *otherwise : "_Unused"})[0]);
    return true;
  }

  void RequireNumbers(const NodeProto& reader, std::string_view name) const {
    if (!maps_.contains(name) && !numbered_.contains(name)) return;
    throw rt2::Error(rt2::Code::kUnsupported,
                     "{} computes with '{}', which holds {}, and those are supported only as the "
                     "model's results; end the model before that node (--out_nodes), or {}",
                     Label(reader), name, maps_.contains(name) ? "maps" : "strings",
                     maps_.contains(name) ? "convert it without ZipMap" : "train it on numbers");
  }

  GraphProto& graph_;
  std::map<std::string_view, Strings> unread_;  // Initializers.
  std::vector<NodeProto> constants_;            // Their numbers.
  Strings strings_;
  std::map<std::string, int64_t> numbers_;
  std::set<std::string_view> numbered_;
  std::map<std::string_view, std::string> maps_;  // With their keys.
};

}  // namespace

std::vector<std::string> NumberLabels(ModelProto& model, const Names& outputs) {
  std::vector<NodeProto>& nodes = model.graph.nodes;
  if (std::ranges::count(nodes, kMlDomain, &NodeProto::domain) == 0) return {};
  Labels labels(model.graph);
  for (const NodeProto* node : Schedule(nodes, outputs, [](const NodeProto&) { return false; }))
    labels.Visit(nodes[node - nodes.data()]);
  return labels.Finish(outputs, model.metadata);
}

}  // namespace ge::onnx
