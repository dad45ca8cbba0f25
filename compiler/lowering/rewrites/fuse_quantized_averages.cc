// Averages dequantised bytes by summing the bytes themselves.
#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/lowering/core/axes.h"
#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/rewrites/quantizers.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"
#include "compiler/ops/core/window.h"

namespace ge {
namespace {

// A window becomes a depthwise filter of ones, which the file has to hold.
constexpr int64_t kMaxTaps = 256;

struct Average {
  std::vector<const Node*> nodes;
  PerTensorDequantized x;
  bool channels_last = false;
  Ints window;  // Empty if it is the whole image.
};

Matched<Average> MatchMean(Average match) {
  const Node& mean = *match.nodes[0];
  const size_t rank = mean.input(0)->rank();
  AxisOrder axes = AxesIn(*mean.input(1), rank);
  std::ranges::sort(axes);
  if (rank < 3 || axes.size() != rank - 2 || axes[0] == 0 ||
      axes.back() - axes[0] + 1 != axes.size())
    return Decline{&mean, "it does not average all axes but the batch and the channels"};
  match.channels_last = axes[0] == 1;
  return match;
}

Matched<Average> MatchPool(Average match) {
  const Node& pool = *match.nodes[0];
  const std::vector<WindowAxis> axes = WindowGeometry(pool);
  const auto unpadded = [](const WindowAxis& axis) {
    return axis.pad_before == 0 && axis.pad_after == 0;
  };
  const auto whole = [&](const WindowAxis& axis) {
    return unpadded(axis) && axis.input == axis.kernel && axis.dilation == 1;
  };
  if (std::ranges::all_of(axes, whole)) return match;
  const bool counts_padding = pool.attr<int64_t>("count_include_pad") != 0;
  const auto stays_inside = [](const WindowAxis& axis) {
    return Provably(Less((axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation,
                         axis.pad_before + axis.input + axis.pad_after));
  };
  if ((!counts_padding && !std::ranges::all_of(axes, unpadded)) ||
      (pool.attr<int64_t>("ceil_mode") != 0 && !std::ranges::all_of(axes, stays_inside)))
    return Decline{&pool, "its windows at the edges count fewer cells than the others"};
  int64_t taps = 1;
  for (const WindowAxis& axis : axes) {
    match.window.push_back(axis.kernel);
    taps *= std::min(axis.kernel, kMaxTaps + 1);
  }
  if (axes.size() > 2 || taps > kMaxTaps)
    return Decline{&pool, "its window has more than two axes, or than {} cells", {kMaxTaps}};
  if (pool.input(0)->dims()[1].constant().value_or(0) < 2)
    return Decline{&pool, "its input {} has no fixed number of channels above 1", {pool.input(0)}};
  return match;
}

Matched<Average> MatchAverage(const Node& node) {
  std::optional<PerTensorDequantized> x = MatchPerTensorDequantized(node.input(0));
  if (!x) return kNoCandidate;
  return (node.Is("ReduceMean") ? MatchMean : MatchPool)({{&node}, *std::move(x)});
}

Value* AddMean(CoreBuilder& builder, const Average& match, Value* x) {
  if (match.channels_last) {
    Ints order(x->rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    x = builder.Transpose(x, order);
  }
  const Attrs attrs = {{"zero", int64_t{match.x.zero}}, {"scale", double{match.x.scale}}};
  return AddFused(builder, {"QuantizedMean", {x}, attrs}, {x->dims()[0], x->dims()[1]},
                  match.nodes);
}

Value* AddDepthwise(CoreBuilder& builder, const Average& match, Value* x) {
  const Node& pool = *match.nodes[0];
  const int64_t channels = *x->dims()[1].constant();
  const int64_t taps =
      std::reduce(match.window.begin(), match.window.end(), int64_t{1}, std::multiplies());
  Ints shape = {channels, 1};
  shape.insert(shape.end(), match.window.begin(), match.window.end());
  NodeSpec spec = {"QuantizedConv", std::vector<Value*>(kQuantizedPorts), {{"group", channels}}};
  for (const char* key : {"strides", "dilations", "pads", "auto_pad"})
    spec.attrs[key] = *pool.FindAttr(key);
  spec.inputs[kX] = x;
  spec.inputs[kWeights] =
      builder.Const(Tensor::FromInts(DataType::kInt8, shape, Ints(channels * taps, 1)));
  spec.inputs[kXZero] = builder.IntScalar(DataType::kUint8, match.x.zero);
  spec.inputs[kScales] = builder.Const(Tensor::FromFloats(
      DataType::kFloat, {channels}, std::vector<double>(channels, double{match.x.scale} / taps)));
  return AddFused(builder, std::move(spec), pool.output()->dims(), match.nodes);
}

void ApplyAverage(CoreBuilder& builder, const Average& match) {
  Value* x = match.x.source.ViewedUnsigned(builder);
  Value* average = (match.window.empty() ? AddMean : AddDepthwise)(builder, match, x);
  Value& result = *match.nodes[0]->output();
  builder.graph().ReplaceUses(result, *builder.Reshape(average, result.dims()));
}

}  // namespace

void FuseQuantizedAverages(RewriteRun& run) {
  run.ForEach({"ReduceMean", "AveragePool"}, MatchAverage, ApplyAverage);
}

}  // namespace ge
