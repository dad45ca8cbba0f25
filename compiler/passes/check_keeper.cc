#include "compiler/passes/check_keeper.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/ops/liveness.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using ExprSet = std::unordered_set<Expr, ExprHash>;

bool IsSymbol(Expr size) { return size.kind() == Expr::Kind::kSymbol; }

Dims SymbolsIn(const Check& check) {
  Dims used = check.values;
  used.push_back(check.condition);
  return SymbolsOf(used);
}

Dims ElementsRead(const Node& node) {
  Dims symbols;
  for (const ElementBinding& read : node.shape_info().reads) symbols.push_back(read.symbol);
  return symbols;
}

Dims SymbolsBoundBy(const Node& node) {
  if (node.Is("Data")) {
    Dims sizes = node.output()->type().dims.value_or(Dims());
    for (const Expr element : node.output()->elements().value_or(Dims())) sizes.push_back(element);
    return SymbolsOf(sizes);
  }
  Dims symbols = ElementsRead(node);
  symbols.insert(symbols.end(), node.shape_info().result_sizes.begin(),
                 node.shape_info().result_sizes.end());
  return symbols;
}

bool MayMatter(const Node* node) {
  const ShapeInfo& shape_info = node->shape_info();
  return !shape_info.checks.empty() || !shape_info.reads.empty() ||
         !shape_info.result_sizes.empty() || node->subgraph_count() > 0;
}

bool HoldsCustomOp(const Node* node) {
  for (size_t i = 0; i < node->subgraph_count(); ++i) {
    if (std::ranges::any_of(node->subgraph(i).Nodes(), HoldsCustomOp)) return true;
  }
  return node->def().custom != nullptr;
}

// Two open sizes may be the same one, written differently.
bool IsOtherShape(const TensorType& before, const TensorType& after) {
  return before.dims && after.dims &&
         !std::ranges::equal(*before.dims, *after.dims, [](Expr x, Expr y) {
           return x.is_constant() ? x == y : Equal(x, y) != 0;
         });
}

// Otherwise the pass meant to change the tensor, and its sizes say nothing of the old ones.
bool MayBeEqual(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](Expr x, Expr y) { return Equal(x, y) != 0; });
}

}  // namespace

// Restores the checks of one graph, and then those of its subgraphs, which may name its sizes.
class CheckKeeper::Scope {
 public:
  struct Pass {
    const CheckKeeper& keeper;
    Graph& root;
    const Journal& journal;
    std::span<const Fusion> fusions;
    bool makes_other_model;
    bool revived = false;
  };

  Scope(Pass& pass, Graph& graph, Scope* outer) : pass_(pass), graph_(graph), outer_(outer) {
    static const Snapshot kNothing;
    const auto found = pass.keeper.snapshots_.find(&graph);
    snapshot_ = found != pass.keeper.snapshots_.end() ? &found->second : &kNothing;
  }

  void Run() {
    if (!graph_.checks().empty() || !snapshot_->node_checks.empty() ||
        !snapshot_->checking_owners.empty())
      RestoreChecks();
    for (Node* owner : graph_.NodesWithSubgraphs()) {
      for (size_t i = 0; i < owner->subgraph_count(); ++i)
        Scope(pass_, owner->subgraph(i), this).Run();
    }
  }

 private:
  // How far to go for a check that names a size which nothing binds any more.
  enum class Effort : uint8_t {
    kNone,
    kRestate,
    kReviveUnlessFused,  // The replacement has sizes of its own, and checks them itself.
    kRevive,
  };

  void RestoreChecks() {
    Analyze();
    const std::vector<Check> existing = graph_.checks();
    // A replacement's checks compare new sizes with old ones, for which nothing should run twice.
    const Effort for_new = pass_.fusions.empty() ? Effort::kRestate : Effort::kReviveUnlessFused;
    for (size_t i = 0; i < existing.size(); ++i)
      Keep(existing[i], i < snapshot_->check_count ? Effort::kRevive : for_new);
    for (const Node* node : live_nodes_) {
      for (const Check& check : node->shape_info().checks) checked_.insert(check.condition);
    }
    for (const auto& [id, check] : snapshot_->node_checks) {
      if (live_[id]) continue;
      Node& node = NodeAt(graph_, id);
      if (node.def().custom != nullptr) {
        Keep(check, Effort::kRevive);
      } else if (pass_.makes_other_model) {
        if (pass_.keeper.DependsOnData(check.condition)) Keep(check, Effort::kNone);
      } else if (HasEquivalent(node)) {
        Keep(check, for_new);
      } else if (!Keep(check, Effort::kRevive)) {
        RunBefore(node, *graph_.net_output());
      }
    }
    for (const NodeId id : snapshot_->checking_owners) {
      Node& owner = NodeAt(graph_, id);
      if (!live_[id] && !pass_.makes_other_model && !HasEquivalent(owner))
        RunBefore(owner, *graph_.net_output());
    }
    graph_.SetChecks(std::move(kept_));
  }

  // Whether an op of the same type took the node's place, and so has the same checks.
  bool HasEquivalent(const Node& node) {
    if (has_equivalent_.empty()) FindEquivalents();
    return has_equivalent_[node.id()];
  }

  void FindEquivalents() {
    has_equivalent_.resize(graph_.id_limit());
    const auto compare = [&](std::span<const NodeId> before, std::span<const NodeId> after) {
      std::set<const OpDef*> types;
      for (const NodeId id : after) types.insert(&NodeAt(graph_, id).def());
      for (const NodeId id : before)
        has_equivalent_[id] = types.contains(&NodeAt(graph_, id).def());
    };
    for (const Fusion& fusion : pass_.fusions) {
      if (&GraphAt(pass_.root, fusion.graph) == &graph_) compare(fusion.before, fusion.after);
    }
    if (!pass_.fusions.empty()) return;
    std::vector<NodeId> old = snapshot_->checking_owners;
    for (const NodeCheck& entry : snapshot_->node_checks) old.push_back(entry.node);
    std::vector<NodeId> added;
    for (const Node* node : live_nodes_) {
      if (node->id() >= snapshot_->first_new) added.push_back(node->id());
    }
    compare(old, added);
  }

  void Analyze() {
    if (!live_.empty()) return;
    if (outer_ != nullptr) outer_->Analyze();
    live_.resize(graph_.id_limit());
    Liveness liveness = FindLiveNodes(graph_);
    live_nodes_ = std::move(liveness.live);
    ExprSet fresh;
    for (const Node* node : live_nodes_) {
      live_[node->id()] = true;
      for (const Expr symbol : SymbolsBoundBy(*node)) {
        bound_.insert(symbol);
        if (node->id() >= snapshot_->first_new) fresh.insert(symbol);
      }
    }
    for (const Node* node : liveness.dead) {
      for (const Expr symbol : SymbolsBoundBy(*node)) idle_binders_.emplace(symbol, node->id());
    }
    for (const bool live : {true, false}) {
      for (const SizeUse& use : snapshot_->size_uses) {
        if (live_[use.node] == live) NoteNewNames(use);
      }
    }
    // No node sees the size of a binder that runs only for a check, but its replacement has
    // demanded that the new size be equal to it.
    for (const Check& check : graph_.checks()) {
      const Dims& sizes = check.values;
      if (sizes.size() == 2 && snapshot_->binders.contains(sizes[0]) && fresh.contains(sizes[1]) &&
          check.condition == Equal(sizes[0], sizes[1])) {
        new_names_.emplace(sizes[0], sizes[1]);
      }
    }
  }

  void NoteNewNames(const SizeUse& old) {
    const Node& node = NodeAt(graph_, old.node);
    if (node.removed()) return;
    std::optional<Dims> now;
    if (old.place == SizeUse::Place::kElementsRead) {
      now = ElementsRead(node);
    } else if (old.place == SizeUse::Place::kOutput) {
      now = node.output(old.port)->type().dims;
    } else if (const Value* input = node.input(old.port)) {
      now = input->type().dims;
    }
    if (!now || !MayBeEqual(old.sizes, *now)) return;
    for (size_t i = 0; i < now->size(); ++i) {
      if (IsSymbol(old.sizes[i])) new_names_.emplace(old.sizes[i], (*now)[i]);
    }
  }

  bool IsBound(Expr symbol) const {
    return bound_.contains(symbol) || (outer_ != nullptr && outer_->IsBound(symbol));
  }

  Expr NewName(Expr symbol) const {
    if (const auto found = new_names_.find(symbol); found != new_names_.end()) return found->second;
    return outer_ != nullptr ? outer_->NewName(symbol) : symbol;
  }

  // False if the check names a size that cannot be had.
  bool Keep(Check check, Effort effort) {
    if (effort != Effort::kNone) {
      const auto restate = [&](Expr symbol) { return IsBound(symbol) ? symbol : NewName(symbol); };
      check.condition = Substitute(check.condition, restate);
      for (Expr& value : check.values) value = Substitute(value, restate);
    }
    if (Provably(check.condition) || checked_.contains(check.condition)) return true;
    for (const Expr symbol : SymbolsIn(check)) {
      if (IsBound(symbol)) continue;
      if (effort < Effort::kReviveUnlessFused || !Revive(symbol, *graph_.net_output(), effort))
        return false;
    }
    checked_.insert(check.condition);
    kept_.push_back(std::move(check));
    return true;
  }

  // Has the symbol's binder run before `reader`, if that can be done.
  bool Revive(Expr symbol, Node& reader, Effort effort) {
    const auto& binders = idle_binders_.contains(symbol) ? idle_binders_ : snapshot_->binders;
    const auto found = binders.find(symbol);
    if (found == binders.end())
      return outer_ != nullptr && outer_->Revive(symbol, *graph_.owner(), effort);
    Node& binder = NodeAt(graph_, found->second);
    if (effort == Effort::kReviveUnlessFused && WasFused(binder)) return false;
    if (!binder.removed() && !idle_binders_.contains(symbol)) return false;
    if (!RunBefore(binder, reader)) return false;
    bound_.insert(symbol);
    return true;
  }

  bool RunBefore(Node& node, Node& reader) {
    if (node.removed() && !Rebuild(node)) return false;
    if (std::ranges::count(node.control_outputs(), &reader) == 0)
      graph_.AddControlEdge(node, reader);
    pass_.revived = true;
    return true;
  }

  bool WasFused(const Node& node) {
    if (fused_.empty()) {
      fused_.resize(graph_.id_limit());
      for (const Fusion& fusion : pass_.fusions) {
        if (&GraphAt(pass_.root, fusion.graph) != &graph_) continue;
        for (const NodeId id : fusion.before) fused_[id] = true;
      }
    }
    return fused_[node.id()];
  }

  // Puts back a removed node, and the removed ones that fed it. False if one is an input.
  bool Rebuild(Node& binder) {
    std::vector<Node*> nodes = {&binder};
    std::unordered_set<const Node*> seen = {&binder};
    for (size_t next = 0; next < nodes.size(); ++next) {
      if (nodes[next]->Is("Data")) return false;
      for (const auto& [port, source] : OldInputs(*nodes[next])) {
        Node* producer = source.node != kNoNode ? &NodeAt(graph_, source.node) : nullptr;
        if (producer != nullptr && producer->removed() && seen.insert(producer).second)
          nodes.push_back(producer);
      }
    }
    for (const Node* node : nodes) RequireRunnable(*node);
    for (Node* node : nodes) graph_.RestoreNode(*node);
    for (Node* node : nodes) {
      for (const auto& [port, source] : OldInputs(*node))
        graph_.SetInput(*node, port, ValueAt(graph_, source));
    }
    for (const auto& [symbol, id] : snapshot_->binders) {
      if (seen.contains(graph_.Find(id))) idle_binders_.emplace(symbol, id);
    }
    return true;
  }

  // A custom op may have been replaced because it cannot run. One that merely lost its readers to
  // a fusion is as able to as it ever was.
  void RequireRunnable(const Node& node) {
    if (!HoldsCustomOp(&node) || (!pass_.fusions.empty() && !WasFused(node))) return;
    throw rt2::Error(
        rt2::Code::kInvalidGraph,
        "a run-time check needs {}, which is or holds a custom op, and which the pass removed. "
        "Replace the custom op by itself, in an earlier pass",
        node.Label());
  }

  // Removing a node cuts each of its inputs, so the journal has them all.
  const std::map<uint32_t, ValueId>& OldInputs(const Node& removed) {
    if (old_inputs_.empty()) {
      for (const Edit& edit : pass_.journal) {
        const auto* undo = std::get_if<change::SetInput>(&edit.undo);
        if (undo != nullptr && &GraphAt(pass_.root, edit.graph) == &graph_)
          old_inputs_[undo->node].emplace(undo->port, undo->value);
      }
    }
    return old_inputs_[removed.id()];
  }

  Pass& pass_;
  Graph& graph_;
  Scope* outer_;
  const Snapshot* snapshot_;
  std::vector<Node*> live_nodes_;
  std::vector<bool> live_;            // By id.
  std::vector<bool> fused_;           // Likewise.
  std::vector<bool> has_equivalent_;  // Likewise.
  ExprSet bound_;
  std::unordered_map<Expr, NodeId, ExprHash> idle_binders_;  // In the graph, but not needed.
  std::unordered_map<Expr, Expr, ExprHash> new_names_;
  std::unordered_map<NodeId, std::map<uint32_t, ValueId>> old_inputs_;
  ExprSet checked_;
  std::vector<Check> kept_;
};

bool CheckKeeper::DependsOnData(Expr size) const {
  return std::ranges::any_of(SymbolsOf({&size, 1}),
                             [&](Expr symbol) { return !input_sizes_.contains(symbol); });
}

bool CheckKeeper::HasOtherInterface(const Graph& root) const {
  const auto same_input = [](const TensorType& type, const Node* input) {
    return type.dims == input->output()->type().dims;
  };
  const auto same_output = [](const TensorType& type, const Value* output) {
    return !IsOtherShape(type, output->type());
  };
  return !std::ranges::equal(input_types_, root.InputNodes(), same_input) ||
         !std::ranges::equal(output_types_, root.outputs(), same_output);
}

void CheckKeeper::Remember(Graph& root) {
  for (const Value* output : root.outputs()) output_types_.push_back(output->type());
  for (const Node* input : root.InputNodes()) {
    input_types_.push_back(input->output()->type());
    for (const Expr symbol : SymbolsBoundBy(*input)) input_sizes_.insert(symbol);
  }
  for (const Graph* graph : WithSubgraphs(root)) {
    if (graph->checks().empty() && std::ranges::none_of(graph->Nodes(), MayMatter)) continue;
    Snapshot& snapshot = snapshots_[graph];
    snapshot.check_count = graph->checks().size();
    snapshot.first_new = graph->id_limit();
    for (const Node* node : FindLiveNodes(*graph).live) RememberNode(*node, snapshot);
  }
}

void CheckKeeper::RememberNode(const Node& node, Snapshot& snapshot) const {
  for (const Check& check : node.shape_info().checks)
    snapshot.node_checks.push_back({node.id(), check});
  if (HasInnerChecks(node)) snapshot.checking_owners.push_back(node.id());
  const bool is_input = node.Is("Data");
  for (const Expr symbol : is_input ? Dims() : SymbolsBoundBy(node))
    snapshot.binders.emplace(symbol, node.id());
  const auto note = [&](SizeUse::Place place, uint32_t port, const std::optional<Dims>& sizes) {
    const auto may_be_renamed = [&](Expr size) {
      return IsSymbol(size) && (is_input || !input_sizes_.contains(size));
    };
    if (sizes && std::ranges::any_of(*sizes, may_be_renamed))
      snapshot.size_uses.push_back({node.id(), place, port, *sizes});
  };
  for (uint32_t port = 0; port < node.inputs().size(); ++port) {
    if (const Value* input = node.input(port))
      note(SizeUse::Place::kInput, port, input->type().dims);
  }
  note(SizeUse::Place::kElementsRead, 0, ElementsRead(node));
  for (const Value* output : node.outputs())
    note(SizeUse::Place::kOutput, output->port(), output->type().dims);
}

bool CheckKeeper::Restore(Graph& root, const Journal& journal,
                          std::span<const Fusion> fusions) const {
  Scope::Pass pass = {*this, root, journal, fusions, fusions.empty() && HasOtherInterface(root)};
  Scope(pass, root, nullptr).Run();
  return pass.revived;
}

}  // namespace ge
