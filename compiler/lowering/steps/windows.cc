// Lowers convolution, pooling and group norms. Their results lie channels last, and so a whole
// network does.
#include <optional>
#include <utility>
#include <vector>

#include "compiler/lowering/core/exact_sums.h"
#include "compiler/lowering/emit/graph_emitter.h"
#include "compiler/lowering/precision/product_weights.h"
#include "compiler/lowering/steps/dense_steps.h"
#include "compiler/lowering/steps/encoded_weights.h"
#include "compiler/lowering/steps/images.h"
#include "compiler/ops/core/window.h"
#include "runtime_rt2/encodings/int16_blocks.h"
#include "runtime_rt2/encodings/panels.h"

namespace ge {
namespace {

// A filter is stored as [groups * outputs, inputs, taps...].
struct FilterSizes {
  FilterSizes(const Dims& dims, int64_t group_count)
      : groups(group_count),
        outputs(FloorDiv(dims[0], groups)),
        inputs(dims[1]),
        taps(Product(std::span(dims).subspan(2))) {}

  int64_t groups;
  Expr outputs;
  Expr inputs;
  Expr taps;
};

// [groups, taps * inputs, outputs]
View FilterMatrices(OpLowering& op, size_t port, const FilterSizes& sizes) {
  const View split =
      op.Reshaped(op.Input(port), {sizes.groups, sizes.outputs, sizes.inputs, sizes.taps});
  return op.Reshaped(split.Transposed({0, 3, 2, 1}),
                     {sizes.groups, sizes.taps * sizes.inputs, sizes.outputs});
}

// A depthwise convolution's filters are one matrix each, and have no groups.
View FilterPanels(OpLowering& op, size_t port, std::optional<int64_t> groups = {}) {
  const Value& filter = *op.node().input(port);
  if (WeightFormatOf(filter)) return op.Weight(EncodedSpec(filter));
  const FilterSizes sizes(filter.dims(), groups.value_or(1));
  const View matrices = FilterMatrices(op, port, sizes);
  Dims padded = matrices.dims;
  padded.back() = CeilDiv(sizes.outputs, rt2::kPanelWidth) * rt2::kPanelWidth;
  const View panels = View::Encoded(op.Temporary(DataType::kFloat, padded).buffer, DataType::kFloat,
                                    matrices.dims, rt2::Encoding::kPanels);
  op.emitter().plan().memory().StoreAlike(matrices.buffer, panels.buffer);
  op.AddStep(fb::CreatePackPanels(op.tables()),
             {{contract::PackPanels::kX, matrices}, {contract::PackPanels::kY, panels}});
  return groups ? panels : panels.At(0, 0);
}

void LowerDepthwise(OpLowering& op, const Sliding& sliding) {
  using Step = contract::DepthwiseConv;
  const bool expands = op.node().input(kExpansion) != nullptr;
  StepOperands operands = {{Step::kX, ImageInput(op, kX, IsImage)},
                           {Step::kW, FilterPanels(op, kWeights)},
                           {Step::kBias, OptionalInput(op, kBias)},
                           {Step::kExpansion, expands ? FilterPanels(op, kExpansion) : View()},
                           {Step::kExpansionBias, OptionalInput(op, kExpansionBias)},
                           {Step::kY, MayBeRounded(ImageOutput(op))},
                           {Step::kPads, sliding.Each(&WindowAxis::pad_before)}};
  if (op.node().output_count() > 1) {
    operands.Add(
        {Step::kRowMeans, AsImage(op.Output(1, ChannelsLast(op.node().output()->rank())))});
  }
  const fb::Activation activation = ActivationStruct(op.node());
  const fb::Activation expansion_activation = ActivationStruct(op.node(), kExpansionActivation);
  op.AddStep(fb::CreateDepthwiseConv(op.tables(), sliding.Write(op.tables()), &activation,
                                     &expansion_activation),
             std::move(operands));
}

struct RoundableImages {
  bool x = false;
  bool y = false;
};

RoundableImages RoundableImagesOf(const Node& conv, bool direct) {
  if (!RoundsRows(conv)) return {};
  // Winograd's algorithm reads floats. With so few pixels it gains nothing on 16-bit products.
  constexpr int64_t kFewPixels = 64;
  const Dims& dims = conv.output()->dims();
  const auto pixels = (dims[0] * Product(std::span(dims).subspan(2))).constant();
  const bool transforms_floats =
      !direct && MayTakeWinograd(conv) && !(pixels && *pixels <= kFewPixels);
  const FilterSizes sizes(conv.input(kWeights)->dims(), conv.attr<int64_t>("group"));
  const auto is_whole = [](Expr channels) { return FloorMod(channels, rt2::kBlockDepth) == 0; };
  return {.x = !transforms_floats && conv.input(kInputGate) == nullptr &&
               (is_whole(sizes.inputs) || (sizes.taps == 1 && sizes.groups == 1)),
          .y = is_whole(sizes.outputs) || sizes.groups == 1};
}

void LowerConv(OpLowering& op) {
  using Step = contract::Conv;
  const Node& node = op.node();
  const Sliding sliding(node);
  const int64_t groups = node.attr<int64_t>("group");
  const Dims pads = sliding.Each(&WindowAxis::pad_before);
  if (node.output()->dtype() != DataType::kFloat) {
    const FilterSizes sizes(node.input(kWeights)->dims(), groups);
    using Plain = contract::PlainConv;
    return op.AddStep(fb::CreatePlainConv(op.tables(), sliding.Write(op.tables())),
                      {{Plain::kX, ImageInput(op, kX, IsImage)},
                       {Plain::kW, op.Dense(FilterMatrices(op, kWeights, sizes))},
                       {Plain::kY, ImageOutput(op)},
                       {Plain::kPads, pads}});
  }
  if (IsDepthwise(node)) return LowerDepthwise(op, sliding);
  const auto window = sliding.Write(op.tables());
  // Without the rewrites, nothing has looked at what reads the result.
  const bool direct = !op.options().optimize || NeedsDirectSums(node);
  const RoundableImages rounded = RoundableImagesOf(node, direct);
  op.AddStep(fb::CreateConv(op.tables(), window, EpilogueTable(op), direct),
             {{Step::kX, MayBeRounded(ImageInput(op, kX, IsImage), rounded.x)},
              {Step::kW, FilterPanels(op, kWeights, groups)},
              {Step::kBias, OptionalInput(op, kBias)},
              {Step::kAddend, ImageInput(op, kAddend, IsImageRows)},
              {Step::kAfter, ImageInput(op, kAfter, IsImageRows)},
              {Step::kGate, OptionalInput(op, kInputGate)},
              {Step::kY, MayBeRounded(ImageOutput(op), rounded.y)},
              {Step::kPads, pads}});
}

// An image that lies channels first is pooled as it lies, if its rows fill half a vector.
bool PoolsPlanes(const Node& pool, const View& x) {
  constexpr int64_t kShortestRow = 8;
  constexpr int64_t kWidestWindow = 16;
  const WindowAxis along = WindowGeometry(pool).back();
  return x.dtype == DataType::kFloat && x.IsDense() && !IsImage(x) &&
         Estimate(along.output) >= kShortestRow &&
         std::max({along.kernel, along.stride, along.dilation}) <= kWidestWindow;
}

// Each plane as an image of one channel.
View AsPlanes(const View& dense) {
  Dims dims = dense.dims;
  dims[0] = dims[0] * dims[1];
  dims[1] = 1;
  return AsImage(*dense.Reshaped(dims));
}

void LowerPool(OpLowering& op) {
  using Step = contract::Pool;
  const Sliding sliding(op.node());
  const bool average = op.node().type() == "AveragePool";
  const bool counts_padding = average && op.node().attr<int64_t>("count_include_pad") != 0;
  Dims counted;
  for (const auto side : {&WindowAxis::pad_before, &WindowAxis::pad_after}) {
    for (const Expr pad : sliding.Each(side)) counted.push_back(counts_padding ? pad : 0);
  }
  const bool planar = PoolsPlanes(op.node(), op.Input(0));
  const View x = planar ? AsPlanes(op.Input(0)) : ImageInput(op, 0, IsImage);
  const View y = planar ? AsPlanes(op.Output(0)) : ImageOutput(op);
  op.AddStep(fb::CreatePool(op.tables(), sliding.Write(op.tables()), average),
             {{Step::kX, x},
              {Step::kY, y},
              {Step::kPads, sliding.Each(&WindowAxis::pad_before)},
              {Step::kCountedPads, counted}});
}

void LowerGroupNorm(OpLowering& op) {
  using Step = contract::GroupNorm;
  const Node& node = op.node();
  const Dims& dims = node.output()->dims();
  const AxisOrder order = ChannelsLast(dims.size());
  const auto pixels = [&](const View& image) {
    return image.Transposed(order).Reshaped(
        {dims[0], Product(std::span(dims).subspan(2)), dims[1]});
  };
  const auto has_rows = [&](const View& image) {
    const std::optional<View> view = pixels(image);
    return view && IsRows(*view);
  };
  const View x = *pixels(op.DenseInput(0, order, has_rows));
  const fb::Activation activation = ActivationStruct(node);
  op.AddStep(fb::CreateGroupNorm(op.tables(), node.attr<int64_t>("groups"),
                                 static_cast<float>(node.attr<double>("epsilon")), &activation),
             {{Step::kX, x},
              {Step::kScale, OptionalInput(op, 1)},
              {Step::kShift, OptionalInput(op, 2)},
              {Step::kY, *pixels(op.Output(0, order, has_rows))}});
}

const OpLowerings kLowerings({{"Conv", LowerConv},
                              {"FusedConv", LowerConv},
                              {"FusedConvWithMeans", LowerConv},
                              {"FusedGroupNorm", LowerGroupNorm},
                              {"MaxPool", LowerPool},
                              {"AveragePool", LowerPool}});

}  // namespace
}  // namespace ge
