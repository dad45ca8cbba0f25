#include "compiler/lowering/state/narrow_appends.h"

#include <memory>
#include <unordered_map>
#include <utility>

#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/state/outcomes.h"

namespace ge {
namespace {

// `wide` in the type of `past`. Null, with nothing added, unless it only adds to the widened
// `past`.
Value* Narrowed(CoreBuilder& builder, const Value& wide, Value& past) {
  const Node& node = wide.producer();
  if (node.Is("Cast")) return node.input(0) == &past ? &past : nullptr;
  const bool assigns = node.Is("ScatterElements") && node.attr<std::string>("reduction") == "none";
  if (!assigns && !node.Is("ConcatD")) return nullptr;
  NodeSpec spec = WithInputs(node);
  spec.inputs[0] = Narrowed(builder, *node.input(0), past);
  if (spec.inputs[0] == nullptr) return nullptr;
  builder.set_origin(node.name());
  for (Value*& input : spec.inputs) {
    if (input->dtype() == wide.dtype()) input = builder.Cast(input, past.dtype());
  }
  return builder.Add(std::move(spec))[0];
}

}  // namespace

void NarrowAppends(Graph& model, CoreContext& context) {
  std::unordered_map<Graph*, CoreBuilder> builders;
  for (const StatePair pair : context.options.states) {
    for (const StateOutcome& outcome : OutcomesOf(model, pair)) {
      Value& next = outcome.next();
      const Node* cast = MadeBy(&next, "Cast");
      if (cast == nullptr || outcome.past == nullptr || outcome.past->dtype() != next.dtype())
        continue;
      Value& wide = *cast->input(0);
      if (!IsFloat(next.dtype()) || SizeOf(next.dtype()) != 2 || wide.dtype() != DataType::kFloat)
        continue;
      CoreBuilder& builder =
          builders.try_emplace(outcome.graph, *outcome.graph, context).first->second;
      Value* narrow = Narrowed(builder, wide, *outcome.past);
      if (narrow == nullptr || narrow == outcome.past) continue;
      outcome.graph->ReplaceUses(next, *narrow);
      outcome.graph->ReplaceUses(wide, *builder.Cast(narrow, wide.dtype()));
    }
  }
  for (Graph* graph : WithSubgraphs(model)) {
    if (builders.contains(graph)) builders.at(graph).RemoveDeadNodes();
  }
}

}  // namespace ge
