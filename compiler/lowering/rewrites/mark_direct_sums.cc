// Winograd's rounding could break a tie that direct sums keep. So this marks the convolutions whose
// results are compared or rounded before any other product reads them.
#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "compiler/lowering/core/exact_sums.h"
#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/core/source_lines.h"
#include "compiler/lowering/emit/chain.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"
#include "compiler/ops/core/control_flow.h"

namespace ge {
namespace {

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, node.type()) > 0;
}

bool IsComparison(const Node& node) {
  return IsOneOf(node, {"Equal", "Less", "LessEqual", "Greater", "GreaterEqual"});
}

// Whether at most so many element-wise ops lead from `x` to `value`.
bool IsFormulaOf(const Value* value, const Value* x, int most_ops) {
  if (value == x) return true;
  return most_ops > 0 && IsElementwise(value->producer()) &&
         std::ranges::any_of(value->producer().inputs(), [&](const Value* input) {
           return IsFormulaOf(input, x, most_ops - 1);
         });
}

// Whether rounding cannot matter to a comparison of x with a constant: it looks for infinity, or it
// only picks one of two formulas of x, as PRelu and Elu do.
bool IsHarmless(const Node& comparison) {
  const size_t port = IsConstant(*comparison.input(0)) ? 1 : 0;
  const Value* x = comparison.input(port);
  const Value* threshold = comparison.input(1 - port);
  if (std::isinf(ScalarOf(threshold).value_or(0))) return true;
  constexpr int kLongestFormula = 5;
  return IsConstant(*threshold) && !comparison.Is("Equal") &&
         std::ranges::all_of(comparison.output()->uses(), [&](const Use& use) {
           return use.node->Is("SelectV2") && IsFormulaOf(use.node->input(1), x, kLongestFormula) &&
                  IsFormulaOf(use.node->input(2), x, kLongestFormula);
         });
}

// Whether the least change of a float input can change a result by a whole step.
bool IsDiscontinuous(const Node& node) {
  if (IsComparison(node)) return !IsHarmless(node);
  if (node.Is("Cast")) return !IsFloat(node.output()->dtype());
  return IsOneOf(
      node, {"Sign", "Floor", "Ceil", "Round", "Mod", "BitCast", "DynamicQuantize", "FusedQuantize",
             "ArgMaxV2", "ArgMinV2", "TopKV2", "NonZero", "Unique", "NonMaxSuppression", "Forest"});
}

// What the discontinuous nodes read, traced back through subgraphs too, as far as the nearest
// products.
class SensitiveValues {
 public:
  explicit SensitiveValues(const std::vector<Graph*>& graphs) {
    for (const Graph* graph : graphs) {
      for (const Node* node : graph->Nodes()) {
        if (IsDiscontinuous(*node)) AddInputsOf(*node);
      }
    }
    while (!open_.empty()) {
      const Value& value = *open_.back();
      open_.pop_back();
      Follow(value.producer(), value.port());
    }
  }

  bool Contains(const Value& value) const { return seen_.contains(&value); }

 private:
  void AddInputsOf(const Node& node) {
    for (const Value* input : node.inputs()) Add(input);
  }

  void Add(const Value* value) {
    if (value != nullptr && IsFloat(value->dtype()) && seen_.insert(value).second)
      open_.push_back(value);
  }

  void Follow(const Node& node, size_t port) {
    if (node.Is("Data")) {
      if (const Node* owner = node.graph().owner())
        FollowInput(*owner, node.attr<int64_t>("index"));
    } else if (node.Is("If")) {
      for (const size_t branch : {0, 1}) Add(node.subgraph(branch).outputs()[port]);
    } else if (node.Is("Loop")) {
      Add(node.subgraph(0).outputs()[kFirstCarriedResult + port]);
      if (port < CarriedCount(node)) Add(node.input(kFirstCarriedInput + port));
    } else if (IsOneOf(node, {"FusedConv", "FusedMatMul", "QuantizedConv", "QuantizedMatMul"})) {
      Add(node.input(kAddend));
      Add(node.input(kAfter));
    } else if (!IsOneOf(node, {"Conv", "BatchMatMulV2", "FusedConvWithMeans", "FusedAttention"})) {
      AddInputsOf(node);
    }
  }

  void FollowInput(const Node& owner, size_t index) {
    if (owner.Is("If")) return Add(owner.input(1 + index));
    Add(owner.input(index));
    if (index >= kFirstCarriedInput && index < kFirstCarriedInput + CarriedCount(owner))
      Add(owner.subgraph(0).outputs()[index - kFirstCarriedInput + kFirstCarriedResult]);
  }

  std::unordered_set<const Value*> seen_;
  std::vector<const Value*> open_;
};

struct Mark {
  std::vector<const Node*> nodes;
};

Matched<Mark> MatchMark(const Node& conv, const SensitiveValues& sensitive) {
  const Value& result = *conv.output();
  if (sensitive.Contains(result)) return Mark{{&conv}};
  for (const Use& use : result.uses()) {
    if (result.dtype() != DataType::kFloat || !IsComparison(*use.node)) continue;
    return Decline{&conv,
                   "{} compares its result, but only to look for infinity or to choose between two "
                   "formulas of it, where rounding does not matter",
                   {use.node}};
  }
  return kNoCandidate;
}

void ApplyMark(CoreBuilder& builder, const Mark& match) {
  Graph& graph = builder.graph();
  graph.SetAttr(*graph.Find(match.nodes[0]->id()), kDirectSums, true);
}

}  // namespace

void MarkDirectSums(RewriteRun& run) {
  const std::vector<Node*> convolutions = run.Nodes({"Conv", "FusedConv"});
  if (convolutions.empty()) return;
  const SensitiveValues sensitive(run.graphs());
  const std::set<std::string>& budgeted = run.options().int16_nodes;
  for (const Node* conv : convolutions) {
    // An error budget measures what its 16-bit layers lose, ties included.
    const auto is_budgeted = [&](const std::string& name) {
      return budgeted.contains(WithoutSourceLine(name));
    };
    if (std::ranges::none_of(SourceNames(*conv), is_budgeted))
      run.Take(*conv, MatchMark(*conv, sensitive), ApplyMark);
  }
}

}  // namespace ge
