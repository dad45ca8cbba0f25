// Two passes in a shared library: atc --pass_library=libexample_passes.so
#include <array>
#include <memory>
#include <vector>

#include "compiler/ir/text_form.h"
#include "compiler/passes/registry.h"

namespace {

// x * Sigmoid(x) is Swish.
class FuseSwish final : public ge::PatternFusionPass {
  std::vector<ge::Pattern> Patterns() override {
    return {
        ge::ParsePattern("graph swish(x: float32[*]) { s = Sigmoid(x) y = Mul(x, s) return y }")};
  }

  std::shared_ptr<const ge::Graph> Replacement(const ge::Match& /*match*/,
                                               ge::PassContext& /*context*/) override {
    return swish_;
  }

  std::shared_ptr<const ge::Graph> swish_ =
      ge::ParseGraph("graph(x: float32[*]) { y = Swish(x) return y }");
};

// The result of a Relu is never negative, so an Abs after it does nothing.
class DropAbsAfterRelu final : public ge::FusionBasePass {
 public:
  void Run(ge::PassContext& context) override {
    for (const ge::Graph* graph : ge::WithSubgraphs(context.graph())) {
      for (ge::Node* node : graph->SortedNodes()) {
        if (node->type() != "Abs" || node->input(0)->producer().type() != "Relu") continue;
        context.rewriter().ReplaceUses(*node->output(), *node->input(0));
        context.ReportFuse(std::array{node}, {});
        context.rewriter().RemoveNode(*node);
      }
    }
  }
};

const ge::PassRegistrar<FuseSwish> kFuseSwish("FuseSwish", ge::Phase::kBeforeInferShape);
const ge::PassRegistrar<DropAbsAfterRelu> kDropAbs("DropAbsAfterRelu", ge::Phase::kAfterInferShape);

}  // namespace
