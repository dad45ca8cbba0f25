#include "compiler/passes/matching/matcher.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/passes/matching/differences.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Kind = Mismatch::Kind;

constexpr size_t kMaxPatternNodes = 1000;  // The search recurses once for each.
constexpr size_t kMaxSteps = 10'000'000;

bool IsInput(const Node& node) { return node.type() == "Data"; }
bool IsChoice(const Node& node) { return node.type() == kAnyOf; }

bool SameInputPorts(const Node& a, const Node& b) {
  for (size_t port = 0; port < std::max(a.inputs().size(), b.inputs().size()); ++port) {
    if ((a.input(port) == nullptr) != (b.input(port) == nullptr)) return false;
  }
  return true;
}

// The values that are at most `distance` nodes after `start`.
void AddValuesAfter(const Value& start, size_t distance, std::vector<Value*>& found) {
  std::unordered_set<const Node*> seen;
  std::vector<const Value*> level = {&start};
  for (size_t step = 0; step < distance && !level.empty(); ++step) {
    for (const Value* value : std::exchange(level, {})) {
      for (const Use& use : value->uses()) {
        if (!seen.insert(use.node).second) continue;
        for (Value* output : use.node->outputs()) level.push_back(found.emplace_back(output));
      }
    }
  }
}

}  // namespace

std::string SourceOf(const Node& pattern_node) {
  const auto* source = std::get_if<std::string>(pattern_node.FindAttr(kPatternSource));
  return source != nullptr
             ? *source
             : rt2::Text("{} of '{}'", pattern_node.Label(), pattern_node.graph().name());
}

Matcher::Matcher(const Pattern& pattern, MatcherConfig config)
    : pattern_(pattern),
      config_(config),
      pattern_nodes_(pattern.graph->Nodes()),
      nodes_(pattern.graph->id_limit()),
      values_(pattern.graph->id_limit()) {
  Validate();
  std::vector<size_t> depths(pattern.graph->id_limit());
  for (const Node* node : pattern.graph->SortedNodes()) {
    if (node == pattern.graph->net_output() || IsConst(*node)) continue;
    if (IsInput(*node)) {
      input_count_ = std::max<size_t>(input_count_, node->attr<int64_t>("index") + 1);
      continue;
    }
    size_t& depth = depths[node->id()];
    for (const Value* input : node->inputs()) {
      if (input != nullptr) depth = std::max(depth, depths[input->producer().id()]);
    }
    if (IsChoice(*node)) continue;
    depth_ = std::max(depth_, ++depth);
    ++op_count_;
  }
  AddRoots(*pattern.graph->outputs().front(), {});
}

void Matcher::Validate() const {
  const Graph& graph = *pattern_.graph;
  const auto fail = [&](const std::string& problem) {
    throw Error(Code::kInvalidGraph, "pattern '{}' {}", graph.name(), problem);
  };
  if (graph.outputs().empty()) fail("has no output");
  if (graph.node_count() > kMaxPatternNodes) {
    fail(rt2::Text("has {} nodes; the limit is {}", graph.node_count(), kMaxPatternNodes));
  }
  for (const Value* output : graph.outputs()) {
    if (output == nullptr || IsInput(output->producer()))
      fail("returns an input, not an op's result");
  }
  for (const Node* node : pattern_nodes_) {
    if (!node->control_inputs().empty()) fail("has a control edge, which cannot be matched");
    if (node->subgraph_count() > 0)
      fail(rt2::Text("has {}, whose subgraphs cannot be matched", node->Label()));
    if (IsChoice(*node) && std::ranges::count(node->inputs(), nullptr) > 0)
      fail("has an empty alternative");
    if (IsInput(*node) && static_cast<uint64_t>(node->attr<int64_t>("index")) >= kMaxPatternNodes) {
      fail(rt2::Text("has an input with the index {}", node->attr<int64_t>("index")));
    }
  }
  for (const Value* capture : pattern_.captures) {
    if (&capture->producer().graph() != &graph) fail("captures a tensor of another graph");
  }
}

void Matcher::AddRoots(const Value& value, std::vector<const Node*> choices) {
  const Node& node = value.producer();
  if (IsChoice(node)) {
    choices.push_back(&node);
    for (const Value* alternative : node.inputs()) AddRoots(*alternative, choices);
  } else if (!IsInput(node)) {
    roots_.push_back({&value, std::move(choices)});
  }
}

bool Matcher::ForEachMatch(const Root& root, Node& node, const Visit& visit) {
  if (root.value->port() >= node.output_count()) return false;
  Value* value = node.output(root.value->port());
  // A visit that threw has left its bindings behind.
  if (visit_ != nullptr) {
    std::ranges::fill(nodes_, nullptr);
    std::ranges::fill(values_, nullptr);
  }
  start_ = &node;
  visit_ = &visit;
  progress_ = steps_ = 0;
  furthest_.reset();
  for (const Node* choice : root.choices) values_[choice->id()] = value;
  const Goal goal = {root.value, value, nullptr};
  const bool stopped = Solve(&goal);
  for (const Node* choice : root.choices) values_[choice->id()] = nullptr;
  visit_ = nullptr;
  return stopped;
}

std::optional<Mismatch> Matcher::Diagnose(const Root& root, Node& node) {
  if (ForEachMatch(root, node, [](const Match&) { return true; })) return std::nullopt;
  std::optional<Mismatch> best = furthest_;
  may_forgive_ = true;
  ForEachMatch(root, node, [&](const Match&) {
    best = forgiven_;
    return true;
  });
  may_forgive_ = false;
  return best;
}

Value* Matcher::Bound(const Value& pattern) const {
  const NodeId id = pattern.producer().id();
  if (nodes_[id] == nullptr) return values_[id];
  return pattern.port() < nodes_[id]->output_count() ? nodes_[id]->output(pattern.port()) : nullptr;
}

std::optional<Kind> Matcher::Compare(const Value& pattern, const Value& value) const {
  const Node& wanted = pattern.producer();
  const Node& node = value.producer();
  if (IsConst(wanted)) {
    if (!IsConst(node)) return Kind::kOpType;
    if (config_.const_value_match && FindExactDifference(wanted, node)) return Kind::kAttribute;
    return std::nullopt;
  }
  if (wanted.type() != node.type()) return Kind::kOpType;
  if (!SameInputPorts(wanted, node)) return Kind::kInputCount;
  if (wanted.output_count() != node.output_count()) return Kind::kOutputCount;
  if (pattern.port() != value.port()) return Kind::kOutputPort;
  if (std::ranges::count(nodes_, &node) > 0) return Kind::kTaken;
  if (config_.ir_attr_match && FindExactDifference(wanted, node)) return Kind::kAttribute;
  return std::nullopt;
}

bool Matcher::Fail(Kind kind, const Node& pattern, const Node& node) {
  if (!furthest_ || progress_ > furthest_->progress) furthest_ = {kind, &pattern, &node, progress_};
  return false;
}

bool Matcher::Solve(const Goal* goal) {
  if (++steps_ > kMaxSteps) {
    throw Error(Code::kLimitExceeded,
                "pattern '{}' can be laid over {} in too many ways; give it fewer alternatives or "
                "commutative ops",
                pattern_.graph->name(), start_->Label());
  }
  if (goal == nullptr) return SolveOtherOutputs();
  const Node& pattern = goal->pattern->producer();
  if (nodes_[pattern.id()] != nullptr || values_[pattern.id()] != nullptr) {
    return Bound(*goal->pattern) == goal->value
               ? Solve(goal->next)
               : Fail(Kind::kOtherTensor, pattern, goal->value->producer());
  }
  if (!IsInput(pattern) && !IsChoice(pattern)) return SolveOp(*goal);
  values_[pattern.id()] = goal->value;
  const bool stopped = IsInput(pattern) ? Solve(goal->next) : SolveChoice(*goal);
  values_[pattern.id()] = nullptr;
  return stopped;
}

bool Matcher::SolveChoice(const Goal& goal) {
  return std::ranges::any_of(goal.pattern->producer().inputs(), [&](const Value* alternative) {
    const Goal chosen = {alternative, goal.value, goal.next};
    return Solve(&chosen);
  });
}

bool Matcher::SolveOp(const Goal& goal) {
  const Node& pattern = goal.pattern->producer();
  Node& node = goal.value->producer();
  const std::optional<Kind> flaw = Compare(*goal.pattern, *goal.value);
  if (flaw) {
    const bool could_stand_in =
        IsConst(pattern) || *flaw != Kind::kOpType || SameInputPorts(pattern, node);
    if (!may_forgive_ || forgiven_ || !could_stand_in) return Fail(*flaw, pattern, node);
    forgiven_ = {*flaw, &pattern, &node, progress_, true};
  }
  nodes_[pattern.id()] = &node;
  ++progress_;
  const bool stopped = SolveInputs(pattern, node, goal.next);
  --progress_;
  nodes_[pattern.id()] = nullptr;
  if (flaw) forgiven_.reset();
  return stopped;
}

bool Matcher::SolveInputs(const Node& pattern, Node& node, const Goal* next) {
  std::vector<Goal> goals;
  goals.reserve(pattern.inputs().size());
  for (size_t port = 0; port < pattern.inputs().size(); ++port) {
    if (pattern.input(port) == nullptr || node.input(port) == nullptr) continue;
    if (!goals.empty()) goals.back().next = &goals.back() + 1;
    goals.push_back({pattern.input(port), node.input(port), next});
  }
  if (Solve(goals.empty() ? next : goals.data())) return true;
  if (!pattern.def().commutative || goals.size() != 2 || goals[0].value == goals[1].value)
    return false;
  std::swap(goals[0].value, goals[1].value);
  return Solve(goals.data());
}

// An output that lies behind the first one is bound by now. Any other is looked for among the
// readers of what is bound, and only if none is connected, in the whole graph.
bool Matcher::SolveOtherOutputs() {
  for (const bool or_any : {false, true}) {
    for (const Value* output : pattern_.graph->outputs()) {
      if (nodes_[output->producer().id()] != nullptr || Bound(*output) != nullptr) continue;
      const std::vector<Value*> candidates = Candidates(*output, or_any);
      if (candidates.empty() && !or_any) continue;
      Fail(Kind::kNoSuchOutput, output->producer(), *start_);
      return std::ranges::any_of(candidates, [&](Value* candidate) {
        const Goal goal = {output, candidate, nullptr};
        return Solve(&goal);
      });
    }
  }
  return (*visit_)(MakeMatch());
}

std::vector<Value*> Matcher::Candidates(const Value& output, bool or_any) const {
  std::vector<std::pair<const Value*, size_t>> anchors;  // Bound values, and how far back each is.
  std::vector<const Value*> level = {&output};
  bool has_choice = false;
  for (size_t distance = 0; !level.empty(); ++distance) {
    for (const Value* value : std::exchange(level, {})) {
      if (const Value* bound = Bound(*value)) {
        anchors.emplace_back(bound, distance);
        continue;
      }
      has_choice = has_choice || IsChoice(value->producer());
      for (const Value* input : value->producer().inputs()) {
        if (input != nullptr && std::ranges::count(level, input) == 0) level.push_back(input);
      }
    }
  }
  if (!has_choice && !anchors.empty()) {
    // Each anchor leads to the output, so the least read one will do.
    anchors = {std::ranges::min(anchors, {}, [](const auto& a) { return a.first->uses().size(); })};
  }
  std::vector<Value*> found;
  for (const auto& [anchor, distance] : anchors) AddValuesAfter(*anchor, distance, found);
  if (anchors.empty() && or_any) {
    for (const Node* node : start_->graph().Nodes()) {
      for (Value* value : node->outputs()) found.push_back(value);
    }
  }
  if (!IsChoice(output.producer()) && !may_forgive_) {
    std::erase_if(found, [&](const Value* value) {
      return value->producer().type() != output.producer().type();
    });
  }
  std::ranges::sort(found, {},
                    [](const Value* v) { return std::pair(v->producer().id(), v->port()); });
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

Match Matcher::MakeMatch() const {
  Match match = {.pattern = &pattern_};
  Region& region = match.region;
  region.inputs.resize(input_count_);
  for (const Node* pattern : pattern_nodes_) {
    if (IsInput(*pattern)) region.inputs[pattern->attr<int64_t>("index")] = values_[pattern->id()];
    Node* node = nodes_[pattern->id()];
    if (node != nullptr && std::ranges::count(region.nodes, node) == 0)
      region.nodes.push_back(node);
  }
  for (const Value* output : pattern_.graph->outputs()) region.outputs.push_back(Bound(*output));
  for (const Value* capture : pattern_.captures) match.captures.push_back(Bound(*capture));
  return match;
}

}  // namespace ge
