// A 3-D convolution is a 2-D one of each plane of its result, if the planes under the filter lie
// side by side as channels. Where the filter is 3x3 in the plane, Winograd's algorithm then
// applies.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"
#include "compiler/ops/core/window.h"
#include "runtime_rt2/encodings/panels.h"

namespace ge {
namespace {

// The planes are copied once for each tap.
constexpr int64_t kDeepestFilter = 7;
// Beyond this, the copies of one volume may decide whether a model fits the memory.
constexpr double kMostCopiedBytes = 1 << 30;

struct Volume {
  std::vector<const Node*> nodes;
  WindowAxis depth;
  Ints pads;  // Of a plane.
};

Matched<Volume> MatchVolume(const Node& conv) {
  const Value& filter = *conv.input(kWeights);
  if (filter.rank() != 5 || !IsFloatConv(conv) || conv.attr<int64_t>("group") != 1)
    return kNoCandidate;
  const std::vector<WindowAxis> axes = WindowGeometry(conv);
  const WindowAxis& depth = axes[0];
  const auto is_plain_three = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const auto fills_panels = [](Expr channels) { return FloorMod(channels, rt2::kPanelWidth) == 0; };
  if (!std::ranges::all_of(std::span(axes).subspan(1), is_plain_three) ||
      depth.kernel > kDeepestFilter || !fills_panels(filter.dims()[0]) ||
      !fills_panels(filter.dims()[1]))
    return kNoCandidate;
  if (!IsConstant(filter) || filter.uses().size() != 1)
    return Decline{&conv, "its filter is not a constant that it alone reads"};
  const std::optional<Ints> pads =
      Constants(Dims{axes[1].pad_before, axes[2].pad_before, axes[1].pad_after, axes[2].pad_after});
  if (!pads || depth.input.constant().value_or(0) == 0)
    return Decline{&conv, "the depth of its input {} or its padding is open", {conv.input(kX)}};
  double copied_bytes = 1.0 * depth.kernel * sizeof(float);
  for (const Expr size : {filter.dims()[1], depth.output, axes[1].input, axes[2].input})
    copied_bytes *= static_cast<double>(size.constant().value_or(1));
  if (copied_bytes > kMostCopiedBytes)
    return Decline{&conv, "copies of the planes of {} would take over 1 GiB", {conv.input(kX)}};
  return Volume{{&conv}, depth, *pads};
}

// These two have the channels last, as they lie in memory, so that no Reshape needs a copy.
Value* ToVoxels(CoreBuilder& builder, Value* volume) {
  return builder.Transpose(volume, {0, 2, 3, 4, 1});
}

Value* ToImages(CoreBuilder& builder, Value* voxels) {
  const Dims dims = voxels->dims();
  return builder.Transpose(builder.Reshape(voxels, {dims[0] * dims[1], dims[2], dims[3], dims[4]}),
                           {0, 3, 1, 2});
}

Value* PlanesUnderFilter(CoreBuilder& builder, Value* voxels, const WindowAxis& depth) {
  const auto zeros = [&](Expr planes) {
    Dims dims = voxels->dims();
    dims[1] = planes;
    return builder.BroadcastTo(builder.Scalar(DataType::kFloat, 0), dims);
  };
  Value* padded = builder.Concat({zeros(depth.pad_before), voxels, zeros(depth.pad_after)}, 1);
  std::vector<Value*> taps;
  for (int64_t tap = 0; tap < depth.kernel; ++tap)
    taps.push_back(builder.Slice(padded, 1, tap * depth.dilation, depth.output, depth.stride));
  return builder.Concat(std::move(taps), 4);
}

void ApplyVolume(CoreBuilder& builder, const Volume& match) {
  const Node& conv = *match.nodes[0];
  NodeSpec spec = AsFused(conv);
  Value*& x = spec.inputs[kX];
  x = ToImages(builder, PlanesUnderFilter(builder, ToVoxels(builder, x), match.depth));
  const Dims dims = conv.output()->dims();
  Value*& filter = spec.inputs[kWeights];
  filter =
      builder.Reshape(builder.Transpose(filter, {0, 2, 1, 3, 4}), {dims[1], x->dims()[1], 3, 3});
  for (const size_t port : {kAddend, kAfter}) {
    if (conv.input(port) != nullptr)
      spec.inputs[port] = ToImages(builder, ToVoxels(builder, conv.input(port)));
  }
  spec.attrs["strides"] = Ints();
  spec.attrs["dilations"] = Ints();
  spec.attrs["pads"] = match.pads;
  spec.attrs["auto_pad"] = std::string("NOTSET");
  Value* images = AddFused(builder, std::move(spec), {dims[0] * dims[2], dims[1], dims[3], dims[4]},
                           match.nodes);
  Value* voxels = builder.Reshape(builder.Transpose(images, {0, 2, 3, 1}),
                                  {dims[0], dims[2], dims[3], dims[4], dims[1]});
  builder.graph().ReplaceUses(*conv.output(), *builder.Transpose(voxels, {0, 4, 1, 2, 3}));
}

}  // namespace

void FlattenVolumes(RewriteRun& run) {
  run.ForEach({"Conv", "FusedConv"}, MatchVolume, ApplyVolume);
}

}  // namespace ge
