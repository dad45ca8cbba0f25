#include "compiler/lowering/core/rebuild.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/ir/prefetch.h"
#include "compiler/ir/substitution.h"
#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/graph_copier.h"
#include "compiler/ops/liveness.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Nodes = std::span<Node* const>;

// Each If of unequal ranks may double all that follows it.
constexpr int kMaxRankSplits = 512;

// What `nodes` read and do not compute.
std::vector<const Value*> ReadFromOutside(Nodes nodes) {
  const std::unordered_set<const Node*> inside(nodes.begin(), nodes.end());
  std::unordered_set<const Value*> seen;
  std::vector<const Value*> values;
  for (const Node* node : nodes) {
    for (const Value* input : node->inputs()) {
      if (input == nullptr || inside.contains(&input->producer())) continue;
      if (seen.insert(input).second) values.push_back(input);
    }
  }
  return values;
}

// One branch of the If that `tail` begins with, and then the rest of `tail` up to its NetOutput.
std::unique_ptr<Graph> BranchWithTail(Nodes tail, size_t index,
                                      std::span<const Value* const> captured) {
  const Node& if_node = *tail.front();
  const Graph& branch = if_node.subgraph(index);
  auto graph = std::make_unique<Graph>(branch.name());
  GraphCopier copier(*graph);
  for (const Value* value : captured) copier.Map(value, graph->AddInput("", value->type()));
  for (const Node* node : branch.SortedNodes()) {
    if (node->type() == "Data") {
      copier.Map(node->output(), copier.CopyFor(if_node.input(1 + node->attr<int64_t>("index"))));
    } else if (node != branch.net_output()) {
      copier.Copy(*node);
    }
  }
  for (const Value* output : if_node.outputs()) {
    copier.Map(output, copier.CopyFor(branch.outputs()[output->port()]));
  }
  for (const Node* node : tail.subspan(1)) copier.Copy(*node);
  graph->SetChecks(if_node.graph().checks());
  for (const Check& check : branch.checks()) graph->AddCheck(check);
  return graph;
}

// A value of unknown rank can be handed to the caller, and nothing else.
bool NeedsKnownRank(const Value& value) {
  return value.uses().size() > 1 || (!value.uses().empty() && !value.is_graph_output());
}

class Inliner {
 public:
  Inliner(CoreBuilder& builder, const Graph& source)
      : builder_(builder), source_(source), results_(source.id_limit()) {
    builder_.context().renamings.emplace_back();
  }
  Inliner(const Inliner&) = delete;
  Inliner& operator=(const Inliner&) = delete;
  ~Inliner() { builder_.context().renamings.pop_back(); }

  std::vector<Value*> Run(std::span<Value* const> inputs) {
    for (const Node* input : source_.InputNodes()) {
      Record(*input, {inputs[input->attr<int64_t>("index")]});
    }
    const std::vector<Node*> nodes = FindLiveNodes(source_).live;
    for (size_t next = 0; nodes[next] != source_.net_output(); ++next) {
      PrefetchAfter(nodes, next);
      if (nodes[next]->Is("Data")) continue;
      if (!nodes[next]->Is("If")) {
        Record(*nodes[next], Add(*nodes[next]));
      } else if (!TryAddIf(*nodes[next])) {
        std::vector<Node*> tail(nodes.begin() + static_cast<ptrdiff_t>(next), nodes.end());
        std::erase_if(tail, [](const Node* node) { return node->Is("Data"); });
        return SplitByRank(tail);
      }
    }
    AddChecks();
    return InputsOf(*source_.net_output());
  }

 private:
  Value* Find(const Value* value) const {
    return value != nullptr ? results_[value->producer().id()][value->port()] : nullptr;
  }

  std::vector<Value*> InputsOf(const Node& node) const {
    std::vector<Value*> inputs;
    inputs.reserve(node.inputs().size());
    for (const Value* input : node.inputs()) inputs.push_back(Find(input));
    return inputs;
  }

  std::vector<Value*> Add(const Node& node) {
    // Their inference trusts the rewrite that made them.
    if (IsFused(node)) {
      throw Error(Code::kInvalidGraph,
                  "{}: only lowering may make this op; a dump of a core graph cannot be compiled, "
                  "so use the dump 'Build'",
                  node.Label());
    }
    NodeSpec spec = Reading(node, InputsOf(node));
    if (node.Is("ShapeValue")) {
      Substitution renamed = Renaming();
      for (Expr& value : std::get<Dims>(spec.attrs["values"])) value = renamed(value);
    }
    return builder_.Add(std::move(spec));
  }

  // False, with nothing added, if later nodes would need a rank on which the branches disagree.
  bool TryAddIf(const Node& node) {
    Graph& graph = builder_.graph();
    const NodeId first_new = graph.id_limit();
    const size_t check_count = graph.checks().size();
    std::vector<Value*> results = Add(node);
    const bool usable = std::ranges::all_of(node.outputs(), [&](const Value* output) {
      return results[output->port()]->type().known() || !NeedsKnownRank(*output);
    });
    if (usable) {
      Record(node, std::move(results));
      return true;
    }
    for (NodeId id = graph.id_limit(); id-- > first_new;) {
      if (Node* added = graph.Find(id)) graph.RemoveNode(*added);
    }
    std::vector<Check> checks = graph.checks();
    checks.resize(check_count);
    graph.SetChecks(std::move(checks));
    return false;
  }

  std::vector<Value*> SplitByRank(Nodes tail) {
    const Node& if_node = *tail.front();
    if (++builder_.context().rank_splits > kMaxRankSplits) {
      throw Error(Code::kLimitExceeded,
                  "{}: too many Ifs have branches of unequal rank, each of which doubles the rest "
                  "of the model; fix the sizes that decide them with --input_shape",
                  if_node.Label());
    }
    const std::vector<const Value*> captured = ReadFromOutside(tail);
    NodeSpec spec = {.type = "If",
                     .inputs = {Find(if_node.input(0))},
                     .attrs = {{std::string(kSplitByRank), true}},
                     .output_count = source_.outputs().size(),
                     .name = if_node.name()};
    for (const Value* value : captured) spec.inputs.push_back(Find(value));
    for (const size_t index : {0, 1})
      spec.subgraphs.push_back(BranchWithTail(tail, index, captured));
    return builder_.Add(std::move(spec));
  }

  void Record(const Node& node, std::vector<Value*> results) {
    for (const Value* output : node.outputs()) {
      const Value& result = *results[output->port()];
      NoteRenaming(output->type().dims, result.type().dims);
      if (output->constant() == nullptr) NoteRenaming(output->elements(), result.elements());
    }
    for (const ElementBinding& read : node.shape_info().reads) {
      if (read.element >= Value::kMaxElements) continue;
      const Dims elements = builder_.ReadInts(Find(node.input(read.input)));
      NoteRenaming(Dims{read.symbol}, Dims{elements.at(read.element)});
    }
    results_[node.id()] = std::move(results);
  }

  void NoteRenaming(const std::optional<Dims>& before, const std::optional<Dims>& now) {
    if (!before || !now || before->size() != now->size()) return;
    for (size_t i = 0; i < before->size(); ++i) {
      if ((*before)[i].is_constant() || (*before)[i].kind() != Expr::Kind::kSymbol) continue;
      builder_.context().renamings.back().emplace((*before)[i], (*now)[i]);
    }
  }

  // It holds until the next renaming is noted.
  Substitution Renaming() const {
    return Substitution([&renamings = builder_.context().renamings](Expr symbol) {
      for (auto scope = renamings.rbegin(); scope != renamings.rend(); ++scope) {
        if (const auto found = scope->find(symbol); found != scope->end()) return found->second;
      }
      return symbol;
    });
  }

  void AddChecks() {
    Substitution renamed = Renaming();
    for (Check check : source_.checks()) {
      check.condition = renamed(check.condition);
      for (Expr& value : check.values) value = renamed(value);
      if (check.condition == 0) throw Error(Code::kShapeMismatch, "{}", ToString(check));
      if (!Provably(check.condition)) builder_.graph().AddCheck(std::move(check));
    }
  }

  CoreBuilder& builder_;
  const Graph& source_;
  std::vector<std::vector<Value*>> results_;  // By the id of the source's node.
};

// The Data node is always added, so that inputs keep their numbers; it may be left unread.
Value* AddInput(CoreBuilder& builder, const SubgraphInput& input, const std::string& name) {
  Graph& graph = builder.graph();
  Value* data = graph.AddInput(name, {});
  graph.SetType(*data, {input.type.dtype, input.type.dims}, input.elements);
  if (input.elements)
    return builder.Known(data->dtype(), *Constants(data->dims()), *input.elements);
  const bool constant = input.captured != nullptr && IsConstant(*input.captured);
  return constant ? builder.CopyConstant(*input.captured) : data;
}

}  // namespace

std::unique_ptr<Graph> BuildCoreGraph(const Graph& source, std::span<const SubgraphInput> inputs,
                                      CoreContext& context) {
  auto graph = std::make_unique<Graph>(source.name());
  graph->SetSymbolScope(rt2::Text("c{}_", context.graph_count++));
  CoreBuilder builder(*graph, context);
  std::vector<Value*> values;
  for (const Node* input : source.InputNodes()) {
    values.push_back(AddInput(builder, inputs[values.size()], input->name()));
  }
  graph->SetOutputs(Inline(builder, source, values), source.output_names());
  builder.RemoveDeadNodes();
  return graph;
}

std::vector<Value*> Inline(CoreBuilder& builder, const Graph& source,
                           std::span<Value* const> inputs) {
  return Inliner(builder, source).Run(inputs);
}

}  // namespace ge
