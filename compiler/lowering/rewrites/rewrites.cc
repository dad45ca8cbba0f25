#include "compiler/lowering/rewrites/rewrites.h"

#include <array>
#include <string>
#include <utility>

#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

// The order matters in these ways:
// - Quantised products, attention and norms take their scales and sums before an epilogue can.
// - Requantisation, siblings and the parts of inverted residuals need the epilogues in place.
// - A quantiser goes to the first that can take it: a product, a table, a sum, or a step of its
// own.
// - A GELU stays in pieces until the epilogues have had their turn.
// - Marks come last, since a node that is replaced loses them.
constexpr auto kRewrites = std::to_array<Rewrite>({
    {"SimplifyQuantizers",
     "Drops a quantiser that undoes a dequantisation, and moves one ahead of Concat or MaxPool",
     SimplifyQuantizers},
    {"FuseQuantizedProducts",
     "Multiplies the 8-bit integers where both factors of a product are dequantised",
     FuseQuantizedProducts},
    {"FuseQuantizedAverages",
     "Sums the 8-bit integers where a mean or AveragePool reads dequantised ones",
     FuseQuantizedAverages},
    {"FuseRotary", "Makes one step of a rotary embedding that pairs the two halves of a row",
     FuseRotary},
    {"FuseAttention", "Makes one step of two products and the scale, mask and softmax between them",
     FuseAttention},
    {"FuseNorms", "Makes one step of a layer norm or RMS norm that is spelled out", FuseNorms},
    {"FuseGroupNorms",
     "Makes one step of a group or instance norm of a convolution's result, and its activation",
     FuseGroupNorms},
    {"FuseGains", "Moves the gain and shift that follow a norm into it", FuseGains},
    {"FoldScales", "Moves a constant scale that follows a product into its weights", FoldScales},
    {"FuseEpilogues", "Moves the bias, residual, activation and gate that follow a product into it",
     FuseEpilogues},
    {"FuseRequantization", "Moves the quantiser that follows a quantised product into it",
     FuseRequantization},
    {"FuseByteFunctions", "Makes a table of any quantised function of one quantised value",
     FuseByteFunctions},
    {"FuseTables", "Moves a table into the quantised product or the table before it", FuseTables},
    {"FuseQuantizedResiduals",
     "Moves a quantised sum into the quantised product that gives one of its terms",
     FuseQuantizedResiduals},
    {"FuseByteArithmetic",
     "Makes one step of a quantised sum, difference or product of two quantised tensors",
     FuseByteArithmetic},
    {"FuseQuantizers",
     "Makes one step of any other quantiser, with the constant gain and shift before it",
     FuseQuantizers},
    {"JoinSiblings",
     "Makes one product of those that read the same rows, as for queries, keys and values",
     JoinSiblings},
    {"FlattenVolumes", "Makes a 2-D convolution of a 3-D one, so that Winograd's algorithm applies",
     FlattenVolumes},
    {"FuseExpansions", "Moves a 1x1 convolution into the depthwise convolution after it",
     FuseExpansions},
    {"FuseMeans", "Has a depthwise convolution begin the mean of a squeeze-and-excite block",
     FuseMeans},
    {"FuseGates", "Moves the gate of a squeeze-and-excite block into the 1x1 convolution after it",
     FuseGates},
    {"FusePreactivations",
     "Makes a 1x1 depthwise convolution of a batch norm and activation before a convolution",
     FusePreactivations},
    {"FuseGelu", "Makes one instruction of a GELU that no product has taken", FuseGelu},
    {"NestConcats", "Lets a Concat that extends an earlier one share its memory", NestConcats},
    {"MarkDirectSums", "Keeps Winograd from convolutions whose results are compared or rounded",
     MarkDirectSums, /*required=*/true},
});

void Run(const Rewrite& rewrite, RewrittenBlock& block, RewriteObserver* observer) {
  if (observer != nullptr) observer->Before(rewrite, block.graph);
  RewriteRun run(block);
  rewrite.run(run);
  const std::vector<Graph*> changed = run.ChangedGraphs();
  if (observer != nullptr) observer->Found(std::move(run).DistinctFindings());
  for (const Graph* graph : changed) block.builders.at(graph).RemoveDeadNodes();
  if (observer != nullptr) observer->After(block.graph);
}

void RunAll(RewrittenBlock block, RewriteObserver* observer) {
  const std::set<std::string>& off = block.context.options.rewrites_off;
  for (const Rewrite& rewrite : kRewrites) {
    if (rewrite.required || !off.contains(std::string(rewrite.name))) {
      Run(rewrite, block, observer);
    } else if (observer != nullptr) {
      observer->SwitchedOff(rewrite);
    }
  }
}

}  // namespace

std::span<const Rewrite> Rewrites() { return kRewrites; }

void RewriteBlocks(std::span<const std::unique_ptr<Graph>> blocks, CoreContext& context,
                   RewriteObserver* observer) {
  WeightForms forms;
  if (observer != nullptr) observer->BeforeAll(*blocks.front());
  RunAll({*blocks.front(), context, /*follows=*/false, forms}, observer);
  for (const std::unique_ptr<Graph>& general : blocks.subspan(1))
    RunAll({*general, context, /*follows=*/true, forms}, nullptr);
}

}  // namespace ge
