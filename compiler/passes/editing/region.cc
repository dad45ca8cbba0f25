#include "compiler/passes/editing/region.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "compiler/ir/text_form.h"
#include "compiler/passes/editing/node_order.h"
#include "compiler/passes/editing/rewriter.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using rt2::Text;
using NodeSet = std::unordered_set<const Node*>;
using PortSet = std::set<std::pair<const Node*, uint32_t>>;

// The nodes of a fusion may not have two different values of any of these.
struct Label {
  std::string_view key;
  std::string_view meaning;
};
constexpr std::array<Label, 5> kLabels = {{{"_user_stream_label", "user stream label"},
                                           {"_super_kernel_scope", "SuperKernel scope"},
                                           {"_super_kernel_options", "SuperKernel options"},
                                           {"_op_aicore_num", "AI Core count"},
                                           {"_op_vectorcore_num", "Vector Core count"}}};

std::optional<std::string> FindConflict(std::span<Node* const> nodes, const Label& label) {
  const Node* first = nullptr;
  for (const Node* node : nodes) {
    const Attr* value = node->FindAttr(label.key);
    if (value == nullptr || *value == Attr(std::string())) continue;
    if (first == nullptr) first = node;
    const Attr& expected = *first->FindAttr(label.key);
    if (Identical(*value, expected)) continue;
    return Text("{} and {} differ in their {} ({}): {} and {}", first->Label(), node->Label(),
                label.meaning, label.key, ToText(expected), ToText(*value));
  }
  return std::nullopt;
}

void RequireLive(const Node& node) {
  if (node.removed()) throw Error(Code::kInvalidGraph, "{} has been removed", node.Label());
}

// The one value that all of a boundary input's readers read.
Value* ValueRead(std::span<const Use> readers, size_t index) {
  Value* value = nullptr;
  for (const Use& reader : readers) {
    RequireLive(*reader.node);
    Value* read = reader.node->input(reader.port);
    if (read == nullptr) {
      throw Error(Code::kInvalidGraph, "boundary input {}: input {} of {} is not connected", index,
                  reader.port, reader.node->Label());
    }
    if (value != nullptr && read != value) {
      throw Error(Code::kInvalidGraph,
                  "boundary input {} names readers of two tensors, from {} and {}", index,
                  value->producer().Label(), read->producer().Label());
    }
    value = read;
  }
  return value;
}

std::vector<Node*> NodesBehind(std::span<Value* const> outputs, const PortSet& boundary) {
  std::vector<Node*> nodes;
  NodeSet seen;
  const auto add = [&](Node& node) {
    if (node.type() == "Data") {
      throw Error(Code::kInvalidGraph,
                  "the region reaches {}; add its reader to the boundary's inputs", node.Label());
    }
    if (seen.insert(&node).second) nodes.push_back(&node);
  };
  for (const Value* output : outputs) add(output->producer());
  for (size_t next = 0; next < nodes.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
    const Node& node = *nodes[next];
    for (uint32_t port = 0; port < node.inputs().size(); ++port) {
      const Value* input = node.input(port);
      if (input != nullptr && !boundary.contains({&node, port})) add(input->producer());
    }
  }
  std::ranges::sort(nodes, {}, &Node::id);
  return nodes;
}

void CheckBoundary(const Region& region, std::span<const std::vector<Use>> inputs) {
  const NodeSet members(region.nodes.begin(), region.nodes.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const Use& reader : inputs[i]) {
      if (members.contains(reader.node)) continue;
      throw Error(Code::kInvalidGraph,
                  "boundary input {}: {} leads to none of the boundary's outputs", i,
                  reader.node->Label());
    }
    const Node* source = region.inputs[i] != nullptr ? &region.inputs[i]->producer() : nullptr;
    if (members.contains(source) && !IsConst(*source)) {
      throw Error(Code::kInvalidGraph,
                  "boundary input {} comes from {}, which is inside the region", i,
                  source->Label());
    }
  }
  if (const std::optional<Use> reader = FindOutsideReader(region)) {
    throw Error(Code::kInvalidGraph,
                "a result of {} is also read by {}; make it one of the boundary's outputs",
                reader->node->input(reader->port)->producer().Label(), reader->node->Label());
  }
}

}  // namespace

bool IsConst(const Node& node) {
  return node.output_count() == 1 && node.output()->constant() != nullptr;
}

Region RegionOf(Node& node) {
  RequireLive(node);
  return {{&node}, {node.inputs().begin(), node.inputs().end()}, node.outputs()};
}

Region RegionWithin(std::span<const std::vector<Use>> inputs, std::vector<Value*> outputs) {
  if (outputs.empty() || std::ranges::count(outputs, nullptr) > 0) {
    throw Error(Code::kInvalidGraph, "a boundary needs outputs, numbered from 0 with no gap");
  }
  for (const Value* output : outputs) {
    RequireLive(output->producer());
    if (&output->producer().graph() != &outputs.front()->producer().graph()) {
      throw Error(Code::kInvalidGraph, "the boundary's outputs are in different graphs");
    }
  }
  Region region = {.outputs = std::move(outputs)};
  PortSet boundary;
  for (const std::vector<Use>& readers : inputs) {
    region.inputs.push_back(ValueRead(readers, region.inputs.size()));
    for (const Use& reader : readers) boundary.emplace(reader.node, reader.port);
  }
  region.nodes = NodesBehind(region.outputs, boundary);
  CheckBoundary(region, inputs);
  return region;
}

std::optional<Use> FindOutsideReader(const Region& region) {
  const NodeSet members(region.nodes.begin(), region.nodes.end());
  for (const Node* node : region.nodes) {
    if (IsConst(*node)) continue;
    for (const Value* value : node->outputs()) {
      if (std::ranges::count(region.outputs, value) > 0) continue;
      std::optional<Use> first;
      for (const Use& use : value->uses()) {
        if (members.contains(use.node)) continue;
        if (!first || use.node->id() < first->node->id()) first = use;
      }
      if (first) return first;
    }
  }
  return std::nullopt;
}

const Node* FindCycle(Rewriter& rewriter, std::span<Node* const> nodes) {
  if (nodes.size() < 2) return nullptr;
  NodeOrder& order = rewriter.OrderOf(nodes.front()->graph());
  NodeSet members;
  std::vector<const Node*> pending;
  uint32_t last_rank = 0;
  for (const Node* node : nodes) {
    // A Const stays for its other readers, so no path through it is changed.
    if (IsConst(*node) || !members.insert(node).second) continue;
    pending.push_back(node);
    last_rank = std::max(last_rank, order.rank(*node));
  }
  NodeSet seen;
  const Node* found = nullptr;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    const bool outside = !members.contains(node);
    ForEachSuccessor(*node, [&](const Node& next) {
      if (members.contains(&next)) {
        if (outside && (found == nullptr || node->id() < found->id())) found = node;
      } else if (order.rank(next) <= last_rank && seen.insert(&next).second) {
        pending.push_back(&next);
      }
    });
  }
  order.NoteSearch(seen.size());
  return found;
}

FuseCheck CanFuse(Rewriter& rewriter, std::span<Node* const> nodes) {
  if (nodes.empty()) return {false, "the set of nodes is empty"};
  for (const Node* node : nodes) RequireLive(*node);
  for (const Node* node : nodes) {
    if (&node->graph() == &nodes.front()->graph()) continue;
    return {false,
            Text("{} and {} are in different graphs", nodes.front()->Label(), node->Label())};
  }
  for (const Label& label : kLabels) {
    if (std::optional<std::string> conflict = FindConflict(nodes, label)) return {false, *conflict};
  }
  if (const Node* between = FindCycle(rewriter, nodes)) {
    return {false, Text("fusing would close a cycle through {}", between->Label())};
  }
  return {};
}

}  // namespace ge
