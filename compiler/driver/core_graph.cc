#include "compiler/driver/core_graph.h"

#include <vector>

#include "compiler/lowering/core/rebuild.h"
#include "compiler/lowering/evaluate.h"

namespace ge {

std::unique_ptr<Graph> CoreGraphOf(const Graph& model, const LoweringOptions& options) {
  std::vector<SubgraphInput> inputs;
  for (const Node* input : model.InputNodes()) inputs.push_back({input->output()->type()});
  CoreContext context = {.options = options, .evaluator = kEvaluator};
  return BuildCoreGraph(model, inputs, context);
}

}  // namespace ge
