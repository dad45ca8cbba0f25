#include "compiler/ops/equal_nodes.h"

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>

#include "compiler/ir/text_form.h"
#include "compiler/ops/op_def.h"

namespace ge {
namespace {

size_t Mix(size_t state, size_t value) { return (state * 0x9E3779B97F4A7C15U) + value; }

bool StandsAlone(const Node& node) {
  return node.def().has_side_effects || node.type() == "Data" || node.output_count() == 0 ||
         node.subgraph_count() > 0 || !node.control_inputs().empty() ||
         !node.control_outputs().empty();
}

size_t HashOf(const Attr& attr) {
  if (const auto* number = std::get_if<int64_t>(&attr)) return *number;
  if (const auto* flag = std::get_if<bool>(&attr)) return *flag ? 1 : 0;
  if (const auto* exprs = std::get_if<Dims>(&attr)) {
    size_t hash = 0;
    for (const Expr expr : *exprs) hash = Mix(hash, expr.hash());
    return hash;
  }
  return std::hash<std::string>()(ToText(attr, Value::kMostElements));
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
  const size_t hash = HashOf(node);
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    Node* earlier = entry->second;
    if (!earlier->removed() && ComputeTheSame(*earlier, node)) return earlier;
  }
  by_hash_.emplace(hash, &node);
  return nullptr;
}

}  // namespace ge
