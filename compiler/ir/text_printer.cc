#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/op_def.h"
#include "compiler/ir/text_form.h"
#include "compiler/ir/text_scanner.h"
#include "compiler/ir/text_sizes.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using rt2::Join;
using rt2::Text;

// Each number has the fewest digits that read back as the same element.
std::string ElementsText(const Tensor& tensor) {
  if (tensor.dtype() == DataType::kUint64) {
    return Join(tensor.ToInts(), ", ", [](uint64_t value) { return std::to_string(value); });
  }
  if (!IsFloat(tensor.dtype())) return Join(tensor.ToInts());
  if (tensor.dtype() == DataType::kDouble) return Join(tensor.ToFloats());
  return Join(tensor.ToFloats(), ", ", [](float value) { return Text("{}", value); });
}

std::string TensorText(const Tensor& tensor, int64_t max_elements) {
  return Text("{}[{}]{{{}}}", Name(tensor.dtype()), Join(tensor.shape(), ","),
              tensor.count() > max_elements ? "..." : ElementsText(tensor));
}

struct AttrPrinter {
  int64_t max_elements;

  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(const std::string& value) const { return QuotedText(value); }
  std::string operator()(DataType value) const { return std::string(Name(value)); }
  std::string operator()(const Tensor& value) const { return TensorText(value, max_elements); }
  std::string operator()(const Dims& value) const { return SizesText(value); }
  std::string operator()(double value) const {
    const std::string text = Text("{}", value);
    return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
  }
  template <class Item>
  std::string operator()(const std::vector<Item>& items) const {
    return "[" + Join(items, ", ", [this](const Item& item) { return (*this)(item); }) + "]";
  }
};

class Printer {
 public:
  Printer(const PrintOptions& options, std::string indent)
      : options_(options), indent_(std::move(indent)) {}

  std::string Print(const Graph& graph) {
    const bool named = options_.node_names && graph.name() != "graph";
    std::string text =
        Text("graph{}({}) {{\n", named ? " " + NameText(graph.name()) : "",
             Join(graph.InputNodes(), ", ", [&](const Node* data) { return Input(*data); }));
    for (const Node* node : graph.SortedNodes()) {
      if (node->type() == "Data" || node == graph.net_output()) continue;
      text += Text("{}  {}\n", indent_, Statement(*node));
    }
    return Text("{}{}  return{}\n{}}}", text, indent_, Returned(graph), indent_);
  }

 private:
  // Names in a model may be empty or repeated; those in the text may not.
  std::string Define(const Value& value, const std::string& wanted) {
    std::string name = options_.value_names ? wanted : "";
    while (name.empty() || !taken_.insert(name).second) name = Text("v{}", next_number_++);
    return NameText(names_[&value] = name);
  }

  std::string Reference(const Value* value) const {
    return value != nullptr ? NameText(names_.at(value)) : "_";
  }

  std::string Input(const Node& data) {
    const TensorType& type = data.output()->type();
    const auto* hints = std::get_if<std::vector<std::string>>(data.FindAttr(Graph::kDimNames));
    std::vector<std::string> sizes;
    for (const Expr size : type.dims.value_or(Dims())) {
      const bool hinted =
          hints != nullptr && sizes.size() < hints->size() && !(*hints)[sizes.size()].empty();
      const std::string open = hinted ? NameText((*hints)[sizes.size()]) : "?";
      sizes.push_back(size.is_constant() ? ToString(size) : open);
    }
    return Text("{}: {}[{}]", Define(*data.output(), data.name()), Name(type.dtype),
                type.dims ? Join(sizes, ",") : "*");
  }

  std::vector<std::string> Arguments(const Node& node) const {
    std::vector<std::string> arguments;
    for (const Value* input : node.inputs()) arguments.push_back(Reference(input));
    while (!arguments.empty() && arguments.back() == "_") arguments.pop_back();
    for (const auto& [key, value] : options_.attributes ? node.attrs() : Attrs()) {
      const AttrDef* def = node.def().FindAttr(key);
      if (def != nullptr && def->default_value && Identical(*def->default_value, value)) continue;
      arguments.push_back(NameText(key) + "=" + ToText(value, options_.max_elements));
    }
    return arguments;
  }

  std::string Statement(const Node& node) {
    std::string text = Join(node.outputs(), ", ",
                            [&](const Value* value) { return Define(*value, value->name()); });
    text +=
        Text("{}{}({})", text.empty() ? "" : " = ", NameText(node.type()), Join(Arguments(node)));
    const bool implied = node.output_count() > 0 && names_.at(node.output()) == node.name();
    if (options_.node_names && !implied) text += " named " + QuotedText(node.name());
    for (size_t i = 0; i < node.subgraph_count(); ++i) {
      text += " " + Printer(options_, indent_ + "  ").Print(node.subgraph(i));
    }
    if (!node.control_inputs().empty()) {
      text += " after " + Join(node.control_inputs(), ", ", [&](const Node* before) {
                return before->output_count() > 0 ? Reference(before->output())
                                                  : QuotedText(before->name());
              });
    }
    if (options_.result_types && node.output_count() > 0) {
      // Sizes are named after inputs, whose names must not end the comment.
      std::string types =
          Join(node.outputs(), ", ", [](const Value* value) { return ToString(value->type()); });
      std::ranges::replace(types, '\n', ' ');
      text += "  # " + types;
    }
    return text;
  }

  std::string Returned(const Graph& graph) const {
    std::string text;
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      const Value* value = graph.outputs()[i];
      text += (i == 0 ? " " : ", ") + Reference(value);
      if (!options_.value_names || value == nullptr || i >= graph.output_names().size()) continue;
      if (names_.at(value) != graph.output_names()[i])
        text += " as " + QuotedText(graph.output_names()[i]);
    }
    return text;
  }

  const PrintOptions& options_;
  std::string indent_;
  std::unordered_map<const Value*, std::string> names_;
  std::unordered_set<std::string> taken_;
  size_t next_number_ = 0;
};

}  // namespace

std::string ToText(const Graph& graph, const PrintOptions& options) {
  return Printer(options, "").Print(graph) + "\n";
}

std::string ToText(const Attr& attr, int64_t max_elements) {
  return std::visit(AttrPrinter{max_elements}, attr);
}

}  // namespace ge
