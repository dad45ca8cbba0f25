// Moves a BatchNorm into the filter and bias of the convolution before it.
#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "compiler/builtin_passes/editing.h"
#include "compiler/lowering/dense/exact_sums.h"
#include "compiler/lowering/evaluate.h"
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
  if (conv.type() != "Conv2D" || conv.attr<std::string>("data_format") != layout)
    return std::nullopt;
  const Format format = conv.input_format(1);
  if (format == Format::kHwcn) return 3;
  const bool channels_first = format == Format::kNchw || format == Format::kNhwc ||
                              (format == Format::kNd && layout == "NCHW");
  return channels_first ? std::optional(0) : std::nullopt;
}

// What `norm` does to the convolution's result before its bias.
std::optional<ChannelMap> CombinedMap(const Node& conv, const Node& norm, int64_t channels) {
  const auto bias = conv.input(2) != nullptr ? ChannelValues(conv.input(2), channels)
                                             : std::vector<double>(channels);
  const auto scale = ChannelValues(norm.input(1), channels);
  const auto offset = ChannelValues(norm.input(2), channels);
  const auto mean = ChannelValues(norm.input(3), channels);
  const auto variance = ChannelValues(norm.input(4), channels);
  if (!bias || !scale || !offset || !mean || !variance) return std::nullopt;
  ChannelMap map;
  for (int64_t c = 0; c < channels; ++c) {
    const double factor = (*scale)[c] / std::sqrt((*variance)[c] + norm.attr<double>("epsilon"));
    if (!std::isfinite(factor)) return std::nullopt;
    map.factors.push_back(factor);
    map.shifts.push_back((((*bias)[c] - (*mean)[c]) * factor) + (*offset)[c]);
  }
  return map;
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

void TryToFold(PassContext& context, Node& norm) {
  if (!IsPlainBatchNorm(norm) || norm.input(0)->uses().size() != 1) return;
  Node& conv = norm.input(0)->producer();
  const std::optional<size_t> axis = ChannelAxis(conv, norm);
  if (!axis || !StandsFree(conv) || !conv.output()->type().known()) return;
  // A shared filter would be stored twice, and a 16-bit one could overflow.
  const Tensor* filter = conv.input(1)->constant();
  if (filter == nullptr || conv.input(1)->uses().size() != 1 || SizeOf(filter->dtype()) < 4) return;
  if (HoldsSmallIntegers(*filter)) return;
  const int64_t channels = filter->shape()[*axis];
  const std::optional<ChannelMap> map = CombinedMap(conv, norm, channels);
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
  rewriter.SetName(*result, norm.output()->name());
  ReplaceAndReport(context, std::vector{&conv, &norm}, std::vector{result});
}

class BatchNormFolding final : public FusionBasePass {
 public:
  void Run(PassContext& context) override {
    ForEachGraph(context.graph(), [&](const Graph& graph) {
      if (graph.Nodes("BatchNorm").empty()) return;
      for (Node* node : graph.SortedOperations()) {
        if (!node->removed()) TryToFold(context, *node);
      }
    });
  }
};

const PassRegistrar<BatchNormFolding> kPass("BatchNormFolding", Phase::kBuiltinFusion, -10);

}  // namespace
}  // namespace ge
