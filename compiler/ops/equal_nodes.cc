#include "compiler/ops/equal_nodes.h"

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/ir/text_form.h"

namespace ge {
namespace {

constexpr size_t kFewReaders = 16;

size_t Mix(size_t state, size_t value) { return (state * 0x9E3779B97F4A7C15U) + value; }

bool StandsAlone(const Node& node) {
  return node.def().has_side_effects || node.Is("Data") || node.output_count() == 0 ||
         node.subgraph_count() > 0 || !node.control_inputs().empty() ||
         !node.control_outputs().empty();
}

size_t HashOf(const Attr& attr) {
  if (const auto* number = std::get_if<int64_t>(&attr)) return *number;
  if (const auto* flag = std::get_if<bool>(&attr)) return *flag ? 1 : 0;
  if (const auto* tensor = std::get_if<Tensor>(&attr);
      tensor != nullptr && tensor->count() <= Value::kMaxElements) {
    const auto bytes = tensor->bytes();
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
  if (const auto* exprs = std::get_if<Dims>(&attr)) {
    size_t hash = 0;
    for (const Expr expr : *exprs) hash = Mix(hash, expr.hash());
    return hash;
  }
  return std::hash<std::string>()(ToText(attr, Value::kMaxElements));
}

size_t HashOf(const Node& node) {
  size_t hash = std::hash<std::string>()(node.type());
  for (const Value* input : node.inputs()) {
    hash = Mix(hash, input == nullptr ? 0 : Mix(input->producer().id() + 1, input->port()));
  }
  for (const auto& [key, attr] : node.attrs()) hash = Mix(hash, HashOf(attr));
  return hash;
}

bool SameFormat(const Value* a, const Value* b) { return a->type().format == b->type().format; }

bool ComputeTheSame(const Node& a, const Node& b) {
  return &a.def() == &b.def() && std::ranges::equal(a.inputs(), b.inputs()) &&
         Identical(a.attrs(), b.attrs()) &&
         std::ranges::equal(a.outputs(), b.outputs(), SameFormat);
}

}  // namespace

Node* EqualNodes::FindOrRemember(Node& node) {
  if (StandsAlone(node)) return nullptr;
  const auto rare = std::ranges::find_if(node.inputs(), [](const Value* input) {
    return input != nullptr && input->uses().size() <= kFewReaders;
  });
  if (Node* duplicate =
          rare != node.inputs().end() ? FindAmongReaders(**rare, node) : FindByHash(node))
    return duplicate;
  if (node.id() >= remembered_.size()) remembered_.resize(size_t{2} * node.graph().id_limit());
  remembered_[node.id()] = true;
  unhashed_[node.inputs().empty() ? 1 : 0].push_back(&node);
  return nullptr;
}

Node* EqualNodes::FindAmongReaders(const Value& input, const Node& node) const {
  Node* oldest = nullptr;
  for (const Use& use : input.uses()) {
    const NodeId id = use.node->id();
    if (id >= remembered_.size() || !remembered_[id] || (oldest != nullptr && oldest->id() < id))
      continue;
    if (ComputeTheSame(*use.node, node)) oldest = use.node;
  }
  return oldest;
}

Node* EqualNodes::FindByHash(const Node& node) {
  for (Node* earlier : std::exchange(unhashed_[node.inputs().empty() ? 1 : 0], {})) {
    if (!earlier->removed()) by_hash_.emplace(HashOf(*earlier), earlier);
  }
  for (auto [entry, end] = by_hash_.equal_range(HashOf(node)); entry != end; ++entry) {
    Node* earlier = entry->second;
    if (!earlier->removed() && ComputeTheSame(*earlier, node)) return earlier;
  }
  return nullptr;
}

}  // namespace ge
