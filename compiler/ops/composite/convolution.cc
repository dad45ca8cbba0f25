// Convolutions that come down to the core one.
#include <algorithm>
#include <map>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "compiler/ops/composite/image_layout.h"
#include "compiler/ops/composite/interpolation.h"
#include "compiler/ops/core/window.h"
#include "compiler/ops/formula.h"
#include "compiler/ops/settled_sizes.h"

namespace ge::composite {
namespace {

constexpr int64_t kMaxPhaseTaps = int64_t{1} << 24;
constexpr int64_t kMaxPhaseParts = 256;

// A filter with no format of its own has that of the data.
Array FilterAsNchw(Expansion& op, size_t port, const ImageLayout& layout) {
  RequireDefault(op, "offset_x");
  if (op.has(port + 2)) op.Fail(Code::kUnsupported, "offset_w is not supported; subtract it first");
  op.RequireRank(port, 4);
  const Array filter(op, op.input(port));
  switch (op.node().input_format(port)) {
    case Format::kNchw:
      return filter;
    case Format::kNhwc:
      return filter.MoveAxis(3, 1);
    case Format::kHwcn:
      return filter.Transpose({3, 2, 0, 1});
    case Format::kNd:
      return layout.ToChannelsFirst(filter);
    default:
      op.Fail(Code::kUnsupported, "its filter's format must be NCHW, NHWC or HWCN");
  }
}

Attrs SlidingAttrs(const ImageLayout& layout, int64_t groups) {
  return {{"strides", layout.Spatial("strides")},
          {"dilations", layout.Spatial("dilations")},
          {"pads", layout.Pads()},
          {"group", groups}};
}

Array Conv2D(Expansion& op, Array x, Array /*filter*/, Array bias) {
  const ImageLayout layout(op);
  return layout.FromChannelsFirst(
      Apply("Conv", {layout.ToChannelsFirst(x), FilterAsNchw(op, 1, layout), bias},
            SlidingAttrs(layout, Int(op, "groups"))));
}

// The filter is [multiplier, channels, ...] or [channels * multiplier, 1, ...].
Array DepthwiseConv2D(Expansion& op, Array input, Array /*filter*/, Array bias) {
  const ImageLayout layout(op);
  const Array x = layout.ToChannelsFirst(input);
  const Array filter = FilterAsNchw(op, 1, layout).MoveAxis(0, 1).MergeAxes(0, 2).Unsqueeze(1);
  return layout.FromChannelsFirst(
      Apply("Conv", {x, filter, bias}, SlidingAttrs(layout, x.fixed_dim(1))));
}

Array Conv2DTranspose(Expansion& op, Array /*input_size*/, Array x, Array /*filter*/, Array bias) {
  const ImageLayout layout(op);
  Attrs attrs = SlidingAttrs(layout, Int(op, "groups"));
  attrs.emplace("output_padding", layout.Spatial("output_padding"));
  Array y = Apply("ConvTranspose", {layout.ToChannelsFirst(x), FilterAsNchw(op, 2, layout)}, attrs);
  const Dims sizes = ReadList(op, 0, 4);
  for (const int64_t axis : {2, 3}) {
    const Expr size = sizes[layout.channels_last() ? axis - 1 : axis];
    op.Require(Or(LessEqual(size, 0), Equal(size, y.dim(axis))),
               "input_size asks for {}, but pads and output_padding give {}", {size, y.dim(axis)});
  }
  return layout.FromChannelsFirst(bias ? y + bias.Along(1, 4) : y);
}

// The outputs whose positions leave the same remainder by the stride form a phase, and each phase
// is a plain convolution with some of the taps. Neighbouring phases that read the same inputs form
// a run, and share a convolution. Others cannot: a weight of 0 for a tap that does not exist would
// let a NaN, or Winograd's error, reach an output from outside its window.
struct PhaseRun {
  int64_t phases = 0;
  int64_t taps = 0;
  int64_t delay = 0;  // From an input to the first output of the phase that it reaches.
  Ints places;        // In the kernel: [phases, taps].
};

struct PhaseAxis {
  int64_t span;      // The most outputs of one phase over which an input is spread.
  int64_t dilation;  // Within a phase.
  std::vector<PhaseRun> runs;
};

PhaseAxis PhasesOf(int64_t kernel, int64_t stride, int64_t dilation, int64_t span, bool joins) {
  std::map<int64_t, Ints> places;
  for (int64_t place = kernel; place-- > 0;) places[place * dilation % stride].push_back(place);
  PhaseAxis axis = {span, dilation / std::gcd(dilation, stride)};
  int64_t next = 0;
  for (const auto& [phase, own] : places) {
    if (phase > next) axis.runs.push_back({.phases = phase - next});
    const int64_t delay = own.back() * dilation / stride;
    if (!joins || axis.runs.empty() || axis.runs.back().taps != std::ssize(own) ||
        axis.runs.back().delay != delay) {
      axis.runs.push_back({.taps = std::ssize(own), .delay = delay});
    }
    PhaseRun& run = axis.runs.back();
    ++run.phases;
    run.places.insert(run.places.end(), own.begin(), own.end());
    next = phase + 1;
  }
  if (stride > next) axis.runs.push_back({.phases = stride - next});
  return axis;
}

// [batch, channels, phases..., positions...] for one run of each axis.
Array ConvolveRuns(Array x, Array filter, const std::vector<PhaseAxis>& axes,
                   const std::vector<const PhaseRun*>& runs) {
  Expansion& op = x.op();
  const int64_t groups = PositiveInt(op, "group");
  const auto count = std::ssize(axes);
  Dims channels = {filter.dim(1) * groups};
  Dims positions;
  for (int64_t i = 0; i < count; ++i) {
    channels.emplace_back(runs[i]->phases);
    positions.push_back(x.dim(2 + i) + axes[i].span - 1);
  }
  if (std::ranges::count(runs, 0, &PhaseRun::taps) > 0)
    return x.Like(0).BroadcastTo(Joined(Joined({x.dim(0)}, channels), positions));

  Ints dilations;
  Ints pads(2 * count);
  for (int64_t i = 0; i < count; ++i) {
    const PhaseRun& run = *runs[i];
    const Tensor places = Tensor::FromInts(DataType::kInt64, {run.phases, run.taps}, run.places);
    // The phases of the earlier axes lie before their taps.
    filter = filter.Gather(2 + (2 * i), Array(op, op.builder().Const(places)))
                 .MoveAxis(2 + (2 * i), 2 + i);
    dilations.push_back(run.taps > 1 ? axes[i].dilation : 1);
    pads[i] = run.delay + ((run.taps - 1) * axes[i].dilation);
    pads[count + i] = axes[i].span - 1 - run.delay;
  }
  // The channels of a phase lie side by side, so that interleaving the phases moves whole pixels.
  filter = filter.SplitAxis(0, {groups, ExactQuotient(op, filter.dim(0), groups)})
               .MoveAxis(2, 2 + count)
               .MoveAxis(1, 2 + count);
  return Apply("Conv", {x, filter.MergeAxes(0, 2 + count)},
               {{"pads", pads}, {"dilations", dilations}, {"group", groups}})
      .SplitAxis(1, filter.dims(0, 2 + count))
      .MoveAxis(2 + count, 2)
      .MergeAxes(1, 3);
}

// The same for all runs of the axes that `chosen` does not reach.
Array JoinRuns(Array x, Array filter, const std::vector<PhaseAxis>& axes,
               std::vector<const PhaseRun*> chosen = {}) {
  const auto axis = std::ssize(chosen);
  if (axis == std::ssize(axes)) return ConvolveRuns(x, filter, axes, chosen);
  Arrays parts;
  chosen.push_back(nullptr);
  for (const PhaseRun& run : axes[axis].runs) {
    chosen.back() = &run;
    parts.push_back(JoinRuns(x, filter, axes, chosen));
  }
  return parts.size() == 1 ? parts[0] : Concat(parts, 2 + axis);
}

// Every output that any input reaches: each tap's products are added where they belong. It is
// slower than the phases, but its graph does not grow with the kernel.
Array SpreadByTaps(Array x, Array filter, const Ints& kernel, const Ints& strides,
                   const Ints& dilations) {
  Expansion& op = x.op();
  const int64_t groups = PositiveInt(op, "group");
  const Dims grouped = {groups, ExactQuotient(op, filter.dim(0), groups)};
  const Array taps = filter.MergeAxes(1, filter.rank()).SplitAxis(0, grouped).Transposed();
  const Array products = MatMul(taps, x.MergeAxes(2, x.rank()).SplitAxis(1, grouped));
  Dims image;
  for (int64_t i = 0; i < std::ssize(kernel); ++i)
    image.push_back(((x.dim(2 + i) - 1) * strides[i]) + ((kernel[i] - 1) * dilations[i]) + 1);
  return Apply("Col2Im", {products.MergeAxes(1, 3), Sizes(op, image), Sizes(op, ToDims(kernel))},
               {{"strides", strides}, {"dilations", dilations}});
}

// The same, and perhaps some zeros after them.
Array SpreadByPhases(Array x, Array filter, const Ints& kernel, const Ints& strides,
                     const Ints& dilations) {
  const auto count = std::ssize(kernel);
  Ints spans;
  for (int64_t i = 0; i < count; ++i)
    spans.push_back(*FloorDiv(Expr(kernel[i] - 1) * dilations[i], strides[i]).constant() + 1);
  if (ElementCount(Ints{ElementCount(strides), ElementCount(spans)}) > kMaxPhaseTaps) {
    x.op().Fail(Code::kLimitExceeded,
                "its strides and dilations spread the kernel over more than {} taps",
                kMaxPhaseTaps);
  }
  std::vector<PhaseAxis> axes;
  // A depthwise convolution with several outputs for each channel is far slower than one for each.
  const bool joins =
      Int(x.op(), "group") == 1 || filter.dim(1) != 1 || ElementCount(strides) > kMaxPhaseParts;
  Ints interleave = {0};
  int64_t parts = 1;
  for (int64_t i = 0; i < count; ++i) {
    axes.push_back(PhasesOf(kernel[i], strides[i], dilations[i], spans[i], joins));
    parts *= std::ssize(axes.back().runs);
    interleave.insert(interleave.end(), {2 + count + i, 2 + i});
  }
  if (parts > kMaxPhaseParts) return SpreadByTaps(x, filter, kernel, strides, dilations);
  interleave.push_back(1);
  const Array y = JoinRuns(x, filter, axes).Transpose(interleave);
  Dims dims = {y.dim(0)};
  for (int64_t i = 0; i < count; ++i) dims.push_back(y.dim(1 + (2 * i)) * strides[i]);
  return y.Reshape(Joined(dims, {y.dim(-1)})).MoveAxis(-1, 1);
}

Array ConvTranspose(Expansion& op, Array x, Array filter, Array bias) {
  op.RequireRank(1, x.rank());
  const size_t count = x.dims(2, x.rank()).size();
  Ints kernel;
  for (int64_t axis = 2; axis < x.rank(); ++axis) kernel.push_back(filter.fixed_dim(axis));
  const Ints strides = PerAxis(op.node(), "strides", count, 1);
  const Ints dilations = PerAxis(op.node(), "dilations", count, 1);
  const Ints pads = PerAxis(op.node(), "pads", 2 * count, 0);
  const Ints extra = PerAxis(op.node(), "output_padding", count, 0);
  const auto& wanted = op.attr<Ints>("output_shape");
  if (!wanted.empty() && wanted.size() < count)
    op.Fail(Code::kShapeMismatch, "its output_shape has too few sizes");
  const std::string_view auto_pad =
      Choice(op, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});

  Array y = SpreadByPhases(x, filter, kernel, strides, dilations);
  for (size_t i = 0; i < count; ++i) {
    const auto axis = static_cast<int64_t>(i + 2);
    const Expr full =
        ((x.dim(axis) - 1) * strides[i]) + (Expr(kernel[i] - 1) * dilations[i]) + 1 + extra[i];
    Expr before = pads[i];
    Expr size = full - pads[i] - pads[count + i];
    if (!wanted.empty() || auto_pad.starts_with("SAME")) {
      size = wanted.empty() ? x.dim(axis) * strides[i] : wanted[wanted.size() - count + i];
      const Expr cut = Max(full - size, 0);
      before = auto_pad == "SAME_UPPER" ? FloorDiv(cut, 2) : CeilDiv(cut, 2);
    }
    y = y.Pad(axis, -before, before + size - y.dim(axis), 0);
  }
  return bias ? y + bias.Along(1, y.rank()) : y;
}

Arrays CausalConvWithState(Expansion& op, Array x, Array weight, Array bias, Array past) {
  op.RequireRank(0, 3);
  const int64_t dilation = PositiveInt(op, "dilation");
  const Expr history = (weight.dim(2) - 1) * dilation;
  const Expr length = x.dim(2);
  const Array all = past ? Concat({past, x}, 2) : x.Pad(2, history, 0, 0);
  // An empty input still needs one window, so there is one too many.
  const Attrs attrs = {
      {"dilations", Ints{dilation}}, {"pads", Ints{0, 1}}, {"group", weight.fixed_dim(0)}};
  const Array y = Apply("Conv", {all, weight, bias}, attrs).Slice(2, 0, length);
  const bool plain = Choice(op, "activation", {"none", "silu", "swish"}) == "none";
  return {plain ? y : y * Sigmoid(y), all.Slice(2, length, history)};
}

// So many positions, `step` apart, that lie `pitch` apart in memory.
struct Comb {
  Expr count;
  int64_t step;
  Expr pitch;
};

// For each place, the elements that have it as the sum of their positions in both combs. Few of the
// coarser comb's positions are near enough to count.
Taps TapsThatReach(Array place, Comb coarse, Comb fine) {
  if (coarse.step < fine.step) std::swap(coarse, fine);
  const Expr near = FloorDiv((fine.count - 1) * fine.step, coarse.step) + 1;
  // A tap keeps its distance from the place up to the edges, so that neighbours read neighbours.
  const Array takes_all = Scalar(place.op(), DataType::kInt64, coarse.count) <= near;
  const Array first = Where(takes_all, coarse.count - 1, place / coarse.step) -
                      Iota(place.op(), Max(Min(near, coarse.count), 1)).Unsqueeze(1);
  const Array rest = place - first * coarse.step;
  const Array second = rest / fine.step;
  const Array reaches = (first >= 0) & (first < coarse.count) & (rest >= 0) &
                        (second < fine.count) & Equals(second * fine.step, rest);
  return {Where(reaches, first * coarse.pitch + second * fine.pitch, 0), reaches};
}

// One axis after the other, each pixel sums the elements of the blocks that cover it.
Array Col2Im(Expansion& op, Array x) {
  op.RequireRank(0, 3);
  size_t rank = std::max({op.attr<Ints>("strides").size(), op.attr<Ints>("dilations").size(),
                          op.attr<Ints>("pads").size() / 2});
  if (!HasOpenLength(op.input(2))) {
    rank = *Product(op.dims(2)).constant();
  } else if (rank == 0) {
    rank = op.ReadInts(1).size();
  }
  const Dims image = ReadList(op, 1, rank);
  const Dims block = ReadList(op, 2, rank);
  const auto count = std::ssize(image);
  const Ints strides = PerAxis(op.node(), "strides", count, 1);
  const Ints dilations = PerAxis(op.node(), "dilations", count, 1);
  const Ints pads = PerAxis(op.node(), "pads", 2 * count, 0);
  Dims windows;
  for (int64_t i = 0; i < count; ++i) {
    const Expr padded = image[i] + pads[i] + pads[count + i];
    windows.push_back(
        Max(FloorDiv(padded - ((block[i] - 1) * dilations[i]) - 1, strides[i]) + 1, 0));
  }
  op.Require(Equal(Product(windows), x.dim(2)), "the image has {} blocks, but x has {}",
             {Product(windows), x.dim(2)});
  Dims done = {x.dim(0), ExactQuotient(op, x.dim(1), Product(block))};
  for (int64_t i = 0; i < count; ++i) {
    // x is [done, this axis of the block, its later axes, this axis of the windows, their later].
    const Expr later = Product(std::span(block).subspan(i + 1));
    const Taps taps = TapsThatReach(Iota(op, image[i]) + pads[i], {windows[i], strides[i], 1},
                                    {block[i], dilations[i], later * windows[i]});
    const Array index = taps.index.Unsqueeze(2) + Iota(op, later) * windows[i];
    const Taps spread = {index, x.Like(taps.weight).Unsqueeze(2).BroadcastTo(index.dims())};
    x = Sampled(x.Reshape({Product(done), block[i] * later * windows[i],
                           Product(std::span(windows).subspan(i + 1))}),
                1, spread.Reshape({1, image[i] * later, 1}));
    done.push_back(image[i]);
  }
  return x.Reshape(done);
}

std::vector<OpDef> ConvolutionOps() {
  const AttrDef strides = {"strides", AttrType::kInts};
  const AttrDef pads = {"pads", AttrType::kInts};
  const AttrDef dilations = {"dilations", Ints{1, 1, 1, 1}};
  const AttrDef data_format = {"data_format", "NHWC"};
  return {
      {.name = "Conv2D",
       .doc = "Convolution of images; `pads` is top, bottom, left, right.",
       .inputs = {"x", "filter", "bias?", "offset_w?"},
       .attrs = {strides, pads, dilations, {"groups", 1}, data_format, {"offset_x", 0}},
       .expand = Formula(Conv2D)},
      {.name = "DepthwiseConv2D",
       .doc = "Conv2D with one group for each channel.",
       .inputs = {"x", "filter", "bias?", "offset_w?"},
       .attrs = {strides, dilations, pads, data_format, {"offset_x", 0}},
       .expand = Formula(DepthwiseConv2D)},
      {.name = "Conv2DTranspose",
       .doc = "The transpose of Conv2D. `input_size` is the result's shape, or zeros.",
       .inputs = {"input_size", "x", "filter", "bias?", "offset_w?"},
       .attrs = {strides,
                 pads,
                 dilations,
                 {"groups", 1},
                 data_format,
                 {"output_padding", Ints{0, 0, 0, 0}},
                 {"offset_x", 0}},
       .expand = Formula(Conv2DTranspose)},
      {.name = "ConvTranspose",
       .doc = "The transpose of Conv.",
       .inputs = {"x", "filter", "bias?"},
       .attrs = WindowAttrs({{"group", 1}, {"output_padding", Ints()}, {"output_shape", Ints()}}),
       .expand = Wide(ConvTranspose)},
      {.name = "CausalConvWithState",
       .doc = "Depthwise convolution over time, which continues from a state.",
       .inputs = {"x", "weight", "bias?", "past_state?"},
       .outputs = {"y", "present_state"},
       .attrs = {{"activation", "none"}, {"dilation", 1}},
       .expand = Wide(CausalConvWithState)},
      {.name = "Col2Im",
       .doc = "Adds sliding blocks together into an image.",
       .inputs = {"x", "image_shape", "block_shape"},
       .attrs = {{"strides", Ints()}, {"dilations", Ints()}, {"pads", Ints()}},
       .expand = Wide(Col2Im)},
  };
}

const BuiltinOps kOps(ConvolutionOps);

}  // namespace
}  // namespace ge::composite
