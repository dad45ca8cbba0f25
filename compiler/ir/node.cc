#include <algorithm>

#include "compiler/ir/graph.h"
#include "compiler/ir/not_yet_known.h"
#include "compiler/ir/op_def.h"
#include "runtime_rt2/base/printable.h"

namespace ge {

using rt2::Code;
using rt2::Error;

void Value::ThrowUnknownRank() const {
  throw NotYetKnown(rt2::Text("the rank of output {} of {} is not known before run time", port_,
                              producer_->Label()));
}

bool Value::is_graph_output() const {
  const Node* net_output = producer_->graph().net_output();
  if (net_output == nullptr) return false;
  // The shorter list is searched: a constant may have very many readers.
  if (net_output->inputs().size() < uses_.size()) {
    return std::ranges::count(net_output->inputs(), this) > 0;
  }
  return std::ranges::count(uses(), net_output, &Use::node) > 0;
}

std::optional<Dims> Value::elements() const {
  const Tensor* tensor = constant();
  if (tensor == nullptr) return elements_ != nullptr ? std::optional(*elements_) : std::nullopt;
  if (IsFloat(tensor->dtype()) || tensor->count() > kMaxElements) return std::nullopt;
  const Ints values = tensor->ToInts();
  const bool wrapped = tensor->dtype() == DataType::kUint64 &&
                       std::ranges::any_of(values, [](int64_t value) { return value < 0; });
  return wrapped ? std::nullopt : std::optional(ToDims(values));
}

Node::~Node() = default;

const Node::Extras Node::kNoExtras;

Node::Extras& Node::MakeExtras() {
  if (extras_ == nullptr) extras_ = std::make_unique<Extras>();
  return *extras_;
}

std::string Node::Label() const {
  return rt2::Text("node '{}' ({})", rt2::Printable(name_), type());
}

void Node::ThrowBadOutput(size_t port) const {
  throw Error(Code::kInvalidGraph, "{} has {} outputs, so it has no output {}", Label(),
              outputs_.size(), port);
}

const Attr* Node::FindAttr(std::string_view key) const {
  constexpr size_t kFewAttrs = 6;
  if (attrs_.size() > kFewAttrs) {
    const auto found = attrs_.find(key);
    return found != attrs_.end() ? &found->second : nullptr;
  }
  // Names mostly differ in length, so testing for equality is quicker than ordering them.
  for (const auto& [name, value] : attrs_) {
    if (name == key) return &value;
  }
  return nullptr;
}

void Node::ThrowBadAttr(std::string_view key) const {
  const Attr* attr = FindAttr(key);
  if (attr == nullptr) throw Error(Code::kInvalidGraph, "{} has no attribute '{}'", Label(), key);
  throw Error(Code::kInvalidGraph, "{}: its attribute '{}' cannot be of type {}", Label(), key,
              Name(TypeOf(*attr)));
}

std::string Node::InputFormatKey(size_t port) { return "_input_format_" + std::to_string(port); }

Format Node::input_format(size_t port) const {
  // The key is costly to make, and it would come before all names in lower case.
  if (!attrs_.empty() && static_cast<unsigned char>(attrs_.begin()->first[0]) <= '_') {
    if (const auto* format = std::get_if<int64_t>(FindAttr(InputFormatKey(port))))
      return static_cast<Format>(*format);
  }
  return input(port) != nullptr ? input(port)->type().format : Format::kNd;
}

NodeSpec CopyOf(const Node& node) {
  NodeSpec spec = {.type = node.type(),
                   .attrs = node.attrs(),
                   .output_count = node.output_count(),
                   .name = node.name(),
                   .def = node.shared_def()};
  for (size_t i = 0; i < node.subgraph_count(); ++i) {
    spec.subgraphs.push_back(node.subgraph(i).Clone());
  }
  return spec;
}

}  // namespace ge
