#include "compiler/lowering/state/branch_casts.h"

#include <unordered_map>
#include <vector>

#include "compiler/lowering/core/matching.h"

namespace ge {
namespace {

void SetDataType(Value& value, DataType dtype) {
  TensorType type = value.type();
  type.dtype = dtype;
  value.producer().graph().SetType(value, type);
}

class CastMover {
 public:
  CastMover(Graph& model, CoreContext& context) : model_(model), context_(context) {}

  void MoveAfter(Value& past) {
    const Node* cast = OnlyReader(&past, "Cast");
    if (cast == nullptr || OnlyReader(cast->output(), "If") == nullptr) return;
    Value& converted = *cast->output();
    const auto [choice, port] = converted.uses()[0];
    for (const size_t index : {0, 1}) {
      Graph& branch = choice->subgraph(index);
      Value& input = *branch.InputNodes()[port - 1]->output();
      const std::vector<Use> readers(input.uses().begin(), input.uses().end());
      SetDataType(input, past.dtype());
      for (const Use& use : readers)
        branch.SetInput(*use.node, use.port, Cast(input, converted.dtype(), *cast));
    }
    Bypass(converted, past);
  }

  void MoveBefore(Value& present) {
    const Node* cast = MadeBy(&present, "Cast");
    if (cast == nullptr) return;
    Value& result = *cast->input(0);
    if (!result.producer().Is("If") || result.uses().size() != 1) return;
    for (const size_t index : {0, 1}) {
      Graph& branch = result.producer().subgraph(index);
      branch.SetInput(*branch.net_output(), result.port(),
                      Cast(*branch.outputs()[result.port()], present.dtype(), *cast));
    }
    SetDataType(result, present.dtype());
    Bypass(present, result);
  }

  void RemoveDeadNodes() {
    for (Graph* graph : WithSubgraphs(model_)) {
      if (builders_.contains(graph)) builders_.at(graph).RemoveDeadNodes();
    }
  }

 private:
  Value* Cast(Value& value, DataType dtype, const Node& origin) {
    Graph& branch = value.producer().graph();
    CoreBuilder& builder = builders_.try_emplace(&branch, branch, context_).first->second;
    builder.set_origin(origin.name());
    return builder.Cast(&value, dtype);
  }

  void Bypass(Value& converted, Value& source) {
    model_.ReplaceUses(converted, source);
    model_.RemoveNode(converted.producer());
  }

  Graph& model_;
  CoreContext& context_;
  std::unordered_map<Graph*, CoreBuilder> builders_;
};

}  // namespace

void MoveStateCastsIntoBranches(Graph& model, CoreContext& context) {
  CastMover mover(model, context);
  const std::vector<Node*> inputs = model.InputNodes();
  for (const StatePair pair : context.options.states) {
    mover.MoveAfter(*inputs[pair.input]->output());
    mover.MoveBefore(*model.outputs()[pair.output]);
  }
  mover.RemoveDeadNodes();
}

}  // namespace ge
