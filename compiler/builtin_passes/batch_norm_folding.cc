// Moves a BatchNorm into the filter and bias of the convolution before it.
#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "compiler/builtin_passes/editing.h"
#include "compiler/lowering/core/exact_sums.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/evaluate.h"
#include "compiler/ops/composite/image_layout.h"
#include "compiler/passes/registry.h"

namespace ge {
namespace {

// y = x * factor + shift, with one value of each for a channel.
struct ChannelMap {
  std::vector<double> factors;
  std::vector<double> shifts;
};

bool StandsFree(const Node& node) {
  return node.control_inputs().empty() && node.control_outputs().empty();
}

bool IsPlainBatchNorm(const Node& node) {
  if (node.type() != "BatchNorm" || node.attr<bool>("is_training") || !StandsFree(node))
    return false;
  const std::vector<Value*> outputs = node.outputs();
  return std::all_of(outputs.begin() + 1, outputs.end(),
                     [](const Value* output) { return output->uses().empty(); });
}

std::optional<std::vector<double>> ChannelValues(const Value* value, int64_t channels) {
  const Tensor* tensor = value != nullptr ? value->constant() : nullptr;
  if (tensor == nullptr || tensor->shape() != Ints{channels}) return std::nullopt;
  return tensor->ToFloats();
}

// The filter's axis of output channels, if those are the channels that `norm` means.
std::optional<size_t> ChannelAxis(const Node& conv, const Node& norm) {
  const auto& layout = norm.attr<std::string>("data_format");
  if (conv.type() == "Conv") return layout == "NCHW" ? std::optional(0) : std::nullopt;
  if (conv.type() != "Conv2D" || composite::DataFormatOf(conv) != layout) return std::nullopt;
  const Format format = conv.input_format(1);
  if (format == Format::kHwcn) return 3;
  const bool channels_first = format == Format::kNchw || format == Format::kNhwc ||
                              (format == Format::kNd && layout == "NCHW");
  return channels_first ? std::optional(0) : std::nullopt;
}

// `map`, and then `norm`.
std::optional<ChannelMap> FollowedBy(ChannelMap map, const Node& norm) {
  const int64_t channels = std::ssize(map.factors);
  const auto scale = ChannelValues(norm.input(1), channels);
  const auto offset = ChannelValues(norm.input(2), channels);
  const auto mean = ChannelValues(norm.input(3), channels);
  const auto variance = ChannelValues(norm.input(4), channels);
  if (!scale || !offset || !mean || !variance) return std::nullopt;
  for (int64_t c = 0; c < channels; ++c) {
    const double factor = (*scale)[c] / std::sqrt((*variance)[c] + norm.attr<double>("epsilon"));
    map.factors[c] *= factor;
    if (!std::isfinite(static_cast<float>(map.factors[c]))) return std::nullopt;
    map.shifts[c] = ((map.shifts[c] - (*mean)[c]) * factor) + (*offset)[c];
  }
  return map;
}

// What the convolution's bias and the norms after it do, which are added to `nodes`. All are taken
// at once, because the rewriter's journal would keep a filter for each.
std::optional<ChannelMap> CombinedMap(std::vector<Node*>& nodes, int64_t channels) {
  const Node& conv = *nodes.front();
  const auto bias = conv.input(2) != nullptr ? ChannelValues(conv.input(2), channels)
                                             : std::vector<double>(channels);
  if (!bias) return std::nullopt;
  ChannelMap map = {std::vector<double>(channels, 1), *bias};
  while (nodes.back()->output()->uses().size() == 1) {
    const auto [norm, port] = nodes.back()->output()->uses()[0];
    if (port != 0 || !IsPlainBatchNorm(*norm) || !ChannelAxis(conv, *norm)) break;
    std::optional<ChannelMap> longer = FollowedBy(map, *norm);
    if (!longer) break;
    map = *std::move(longer);
    nodes.push_back(norm);
  }
  return nodes.size() > 1 ? std::optional(std::move(map)) : std::nullopt;
}

Tensor Scaled(const Tensor& filter, size_t axis, const std::vector<double>& factors) {
  Ints shape(filter.shape().size(), 1);
  shape[axis] = std::ssize(factors);
  Graph graph;
  Node& product = graph.AddNode(
      {.type = "Mul",
       .inputs = {graph.AddConst(filter),
                  graph.AddConst(Tensor::FromFloats(filter.dtype(), shape, factors))}});
  return Fold(product).value()[0].WithFormat(filter.format());
}

using Identities = std::unordered_set<const void*>;

// What decides the filter that folding gives to the reader at `use`; empty if it gives none.
std::vector<const void*> ScalingOf(const Use& use) {
  const Node* norm = use.port == 1 && use.node->output_count() == 1
                         ? OnlyReader(use.node->output(), "BatchNorm")
                         : nullptr;
  std::vector<const void*> scaling;
  for (const size_t port : {1, 4}) {
    const Value* input = norm != nullptr ? norm->input(port) : nullptr;
    if (input != nullptr && input->constant() != nullptr)
      scaling.push_back(input->constant()->identity());
  }
  return scaling;
}

// Each subgraph has a Const of its own for a filter. These are the large filters that the graphs
// would scale differently.
Identities FiltersInConflict(Graph& model) {
  const std::vector<Graph*> graphs = WithSubgraphs(model);
  if (graphs.size() == 1) return {};
  std::unordered_map<const void*, std::vector<const void*>> scalings;
  Identities conflicts;
  for (const Graph* graph : graphs) {
    for (const Node* node : graph->Nodes("Const")) {
      const Tensor* filter = node->output()->constant();
      if (filter->count() <= kSmallConstant) continue;
      for (const Use& use : node->output()->uses()) {
        const std::vector<const void*> scaling = ScalingOf(use);
        if (scalings.try_emplace(filter->identity(), scaling).first->second != scaling)
          conflicts.insert(filter->identity());
      }
    }
  }
  return conflicts;
}

void TryToFold(PassContext& context, Node& norm, const Identities& conflicts) {
  if (!IsPlainBatchNorm(norm) || norm.input(0)->uses().size() != 1) return;
  Node& conv = norm.input(0)->producer();
  const std::optional<size_t> axis = ChannelAxis(conv, norm);
  if (!axis || !StandsFree(conv) || !conv.output()->type().known()) return;
  // A shared filter would be stored twice, and a 16-bit one could overflow.
  const Tensor* filter = conv.input(1)->constant();
  if (filter == nullptr || conv.input(1)->uses().size() != 1 || SizeOf(filter->dtype()) < 4) return;
  if (conflicts.contains(filter->identity()) || HoldsSmallIntegers(*filter)) return;
  const int64_t channels = filter->shape()[*axis];
  std::vector<Node*> nodes = {&conv};
  const std::optional<ChannelMap> map = CombinedMap(nodes, channels);
  if (!map) return;

  Rewriter& rewriter = context.rewriter();
  Graph& graph = norm.graph();
  NodeSpec spec = CopyOf(conv);
  spec.inputs.assign(conv.inputs().begin(), conv.inputs().end());
  spec.inputs.resize(std::max<size_t>(spec.inputs.size(), 3));
  spec.inputs[1] = rewriter.AddConst(graph, Scaled(*filter, *axis, map->factors));
  spec.inputs[2] =
      rewriter.AddConst(graph, Tensor::FromFloats(filter->dtype(), {channels}, map->shifts));
  if (conv.input_format(1) != filter->format()) {
    spec.attrs[Node::InputFormatKey(1)] = static_cast<int64_t>(conv.input_format(1));
  }
  Value* result = rewriter.AddNode(graph, std::move(spec)).output();
  rewriter.SetName(*result, nodes.back()->output()->name());
  ReplaceAndReport(context, nodes, std::vector{result});
}

class BatchNormFolding final : public FusionBasePass {
 public:
  void Run(PassContext& context) override {
    const Identities conflicts = FiltersInConflict(context.graph());
    ForEachGraph(context.graph(), [&](const Graph& graph) {
      if (graph.Nodes("BatchNorm").empty()) return;
      for (Node* node : graph.SortedOperations()) {
        if (!node->removed()) TryToFold(context, *node, conflicts);
      }
    });
  }
};

const PassRegistrar<BatchNormFolding> kPass("BatchNormFolding", Phase::kBuiltinFusion, -10);

}  // namespace
}  // namespace ge
