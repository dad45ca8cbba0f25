// Common subexpressions and dead code.
#include <array>

#include "compiler/builtin_passes/editing.h"
#include "compiler/ir/prefetch.h"
#include "compiler/ops/equal_nodes.h"
#include "compiler/ops/liveness.h"
#include "compiler/passes/registry.h"

namespace ge {
namespace {

// Weights merge only at lowering, so that the graph that passes see does not depend on training.
bool MayBeWeight(const Node& node) {
  const Tensor* tensor = node.output_count() == 1 ? node.output()->constant() : nullptr;
  return tensor != nullptr &&
         tensor->count() > (IsFloat(tensor->dtype()) ? 1 : Value::kMaxElements);
}

class CommonSubexpressionElimination final : public FusionBasePass {
 public:
  void Run(PassContext& context) override {
    ForEachGraph(context.graph(), [&](Graph& graph) {
      EqualNodes equal_nodes;
      VisitEach(graph.SortedNodes(), [&](Node& node) {
        if (node.removed() || MayBeWeight(node)) return;
        if (const Node* duplicate = equal_nodes.FindOrRemember(node)) {
          ReplaceAndReport(context, std::array{&node}, duplicate->outputs());
        }
      });
    });
  }
};

class DeadCodeElimination final : public FusionBasePass {
 public:
  void Run(PassContext& context) override {
    ForEachGraph(context.graph(), [&](const Graph& graph) {
      for (Node* node : FindLiveNodes(graph).dead) context.rewriter().RemoveNode(*node);
    });
  }
};

const PassRegistrar<CommonSubexpressionElimination> kCommon("CommonSubexpressionElimination",
                                                            Phase::kBuiltinCleanUp, -20);
const PassRegistrar<DeadCodeElimination> kDead("DeadCodeElimination", Phase::kBuiltinCleanUp, -10);

}  // namespace
}  // namespace ge
