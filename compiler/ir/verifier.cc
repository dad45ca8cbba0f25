#include <algorithm>

#include "compiler/ir/graph.h"
#include "compiler/ir/op_def.h"
#include "compiler/ir/prefetch.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/limits.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

bool AreSingle(const std::vector<PortDef>& ports) {
  return std::ranges::count(ports, PortDef::Arity::kDynamic, &PortDef::arity) == 0;
}

// Nearly every node passes this, which allocates nothing.
bool HasPlainPorts(const Node& node) {
  const OpDef& def = node.def();
  if (!AreSingle(def.inputs) || !AreSingle(def.outputs) || node.inputs().size() > def.inputs.size())
    return false;
  for (size_t port = 0; port < def.inputs.size(); ++port) {
    if (node.input(port) == nullptr && def.inputs[port].arity == PortDef::Arity::kRequired)
      return false;
  }
  return node.output_count() == def.outputs.size();
}

void VerifyInputs(const Node& node) {
  const std::vector<PortDef>& ports = node.def().inputs;
  const std::vector<PortRange> ranges = InputRanges(node);
  size_t end = 0;
  for (size_t i = 0; i < ranges.size(); ++i) {
    end = ranges[i].first + ranges[i].count;
    if (ports[i].arity == PortDef::Arity::kOptional) continue;
    for (size_t port = ranges[i].first; port < end; ++port) {
      if (node.input(port) != nullptr) continue;
      throw Error(Code::kInvalidGraph, "{}: its input {} ('{}') is not connected", node.Label(),
                  port, ports[i].name);
    }
  }
  for (size_t port = end; port < node.inputs().size(); ++port) {
    if (node.input(port) == nullptr) continue;
    throw Error(Code::kInvalidGraph, "{} takes at most {} inputs, but its input {} is connected",
                node.Label(), end, port);
  }
}

void VerifyOutputs(const Node& node) {
  const std::vector<PortRange> ranges = OutputRanges(node);
  const size_t expected = ranges.empty() ? 0 : ranges.back().first + ranges.back().count;
  if (node.output_count() != expected) {
    throw Error(Code::kInvalidGraph, "{} has {} outputs, but its op has {}", node.Label(),
                node.output_count(), expected);
  }
}

void VerifyLimits(const Node& node) {
  for (const Value* output : node.outputs()) {
    const std::optional<Dims>& dims = output->type().dims;
    if (!dims) continue;
    if (dims->size() > rt2::kMaxRank) {
      throw Error(Code::kLimitExceeded, "{} has rank {}; the limit is {}", node.Label(),
                  dims->size(), rt2::kMaxRank);
    }
    for (const Expr size : *dims) {
      if (size.constant() <= kSizeBounds.max) continue;
      throw Error(Code::kLimitExceeded, "{} has the size {}; the limit is {}", node.Label(),
                  ToString(size), kSizeBounds.max);
    }
  }
}

void VerifyAttrs(const Node& node) {
  for (const AttrDef& def : node.def().attrs) {
    const Attr* attr = node.FindAttr(def.name);
    if (attr == nullptr && !def.may_be_absent) {
      throw Error(Code::kInvalidGraph, "{} needs the attribute '{}' ({})", node.Label(), def.name,
                  Name(def.type));
    }
    if (attr != nullptr && TypeOf(*attr) != def.type) {
      throw Error(Code::kInvalidGraph, "{}: its attribute '{}' must be of type {}, not {}",
                  node.Label(), def.name, Name(def.type), Name(TypeOf(*attr)));
    }
  }
}

void VerifyInterface(const Graph& graph) {
  if (graph.net_output() == nullptr) {
    throw Error(Code::kInvalidGraph, "graph '{}' has no outputs (no NetOutput node)", graph.name());
  }
  if (graph.output_names().size() != graph.outputs().size()) {
    throw Error(Code::kInvalidGraph, "graph '{}' has {} outputs but {} names for them",
                graph.name(), graph.outputs().size(), graph.output_names().size());
  }
  int64_t expected = 0;
  for (const Node* input : graph.InputNodes()) {
    if (input->attr<int64_t>("index") != expected++) {
      throw Error(Code::kInvalidGraph,
                  "{} has index {}, but the inputs of graph '{}' must be numbered from 0 with no "
                  "gap or repeat",
                  input->Label(), input->attr<int64_t>("index"), graph.name());
    }
  }
}

}  // namespace

void VerifyNode(const Node& node) {
  if (!HasPlainPorts(node)) {
    VerifyInputs(node);
    VerifyOutputs(node);
  }
  VerifyLimits(node);
  VerifyAttrs(node);
  if (node.subgraph_count() != node.def().subgraphs.size()) {
    throw Error(Code::kInvalidGraph, "{} has {} subgraphs, but its op has {}", node.Label(),
                node.subgraph_count(), node.def().subgraphs.size());
  }
}

void Verify(const Graph& graph) {
  std::vector<Node*> changed;  // Inference has verified the others.
  for (const NodeId id : graph.SortedIds()) {
    if (!graph.IsInferred(id)) changed.push_back(graph.Find(id));
  }
  VisitEach(changed, [](const Node& node) {
    VerifyNode(node);
    for (size_t i = 0; i < node.subgraph_count(); ++i) Verify(node.subgraph(i));
  });
  if (graph.Nodes("NetOutput").size() > (graph.net_output() != nullptr ? 1 : 0)) {
    throw Error(Code::kInvalidGraph, "graph '{}' has two NetOutput nodes", graph.name());
  }
  VerifyInterface(graph);
}

}  // namespace ge
