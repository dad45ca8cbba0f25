// Ops that read images at points or in boxes that another input gives.
#include "compiler/ops/composite/interpolation.h"
#include "compiler/ops/composite/loops.h"
#include "compiler/ops/core/window.h"
#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

// x is [..., channels, pixels], and the taps are [..., 1, points].
Array Sampled(Array x, const Taps& taps) {
  Array sum;
  for (const Tap& tap : taps) {
    const Array index = tap.index.BroadcastTo(Joined(x.dims(0, x.rank() - 1), {tap.index.dim(-1)}));
    const Array term = x.GatherElements(-1, index) * x.Like(tap.weight);
    sum = sum ? sum + term : term;
  }
  return sum;
}

Array GridSample(Expansion& op, Array x, Array grid) {
  op.RequireRank(1, x.rank());
  const int64_t count = std::ssize(x.dims(2, x.rank()));
  op.Require(Equal(grid.dim(-1), count), "its grid has {} coordinates for {} axes",
             {grid.dim(-1), count});
  const bool corners = Flag(op, "align_corners");
  const std::string_view mode = Choice(op, "mode", {"linear", "nearest", "cubic"});
  std::string_view border = Choice(op, "padding_mode", {"zeros", "border", "reflection"});
  if (border != "zeros") border = border == "border" ? "edge" : corners ? "reflect" : "symmetric";

  const Array points = grid.Widened().MergeAxes(1, count + 1).Unsqueeze(1);
  Taps taps;
  for (int64_t i = 0; i < count; ++i) {
    const Expr size = x.dim(2 + i);
    const Array shifted = points.At(-1, count - 1 - i) + 1;
    const Array point = corners ? shifted / 2 * (size - 1) : (shifted * size - 1) / 2;
    const Taps along = mode == "nearest" ? Taps{{Round(point).As(DataType::kInt64), point.Like(1)}}
                                         : TapsAround(point, {.cubic = mode == "cubic"});
    taps = Combined(taps, Bounded(along, size, border), size);
  }
  return Sampled(x.AsFloats().MergeAxes(2, x.rank()), taps)
      .SplitAxis(2, grid.dims(1, count + 1))
      .As(x.dtype());
}

Array AffineGrid(Expansion& op, Array theta) {
  const Dims size = op.ReadInts(1);
  const int64_t count = std::ssize(size) - 2;
  if (count < 1)
    op.Fail(Code::kShapeMismatch, "its size must have a batch, channels and spatial axes");
  const Array rows =
      theta.Reshape(Joined(Joined({theta.dim(0)}, Dims(count, 1)), {count, count + 1}));
  Array grid = rows.At(-1, count);
  for (int64_t i = 0; i < count; ++i) {
    const Expr length = size[2 + i];
    const Array twice = Iota(op, length, theta.dtype()) * 2;
    const Array place =
        (Flag(op, "align_corners") ? twice / Max(length - 1, 1) : (twice + 1) / length) - 1;
    grid = grid + place.Along(1 + i, count + 2) * rows.At(-1, count - 1 - i);
  }
  return grid;
}

Array DeformConv(Expansion& op, Array x, Array filter, Array offset, Array bias, Array mask) {
  op.RequireRank(1, x.rank());
  const int64_t count = std::ssize(x.dims(2, x.rank()));
  const Expr batch = x.dim(0);
  const Expr offset_groups = PositiveInt(op, "offset_group");
  const Expr groups = PositiveInt(op, "group");
  const std::vector<WindowAxis> windows = WindowGeometry(op.node());
  const Dims kernel = filter.dims(2, x.rank());
  Dims positions;
  for (const WindowAxis& window : windows) positions.push_back(window.output);
  const Dims flat = {batch, offset_groups, 1, Product(kernel) * Product(positions)};

  const Array shifts =
      offset.Reshape(Joined(Joined(Joined({batch, offset_groups}, kernel), {count}), positions));
  Taps taps;
  for (int64_t i = 0; i < count; ++i) {
    const WindowAxis& window = windows[i];
    const Array place =
        (Iota(op, window.kernel) * window.dilation).Along(i, 2 * count) +
        (Iota(op, window.output) * window.stride - window.pad_before).Along(i, count);
    const Array point = (shifts.At(2 + count, i) + x.Like(place)).Reshape(flat);
    taps = Combined(taps, Bounded(TapsAround(point, {}), window.input, "zeros"), window.input);
  }
  Array columns =
      Sampled(x.MergeAxes(2, x.rank())
                  .SplitAxis(1, {offset_groups, ExactQuotient(op, x.dim(1), offset_groups)}),
              taps);
  if (mask) columns = columns * mask.Reshape(flat);
  const Expr depth = filter.dim(1) * Product(kernel);
  const Array y = MatMul(filter.Reshape({groups, ExactQuotient(op, filter.dim(0), groups), depth}),
                         columns.Reshape({batch, groups, depth, Product(positions)}))
                      .Reshape(Joined({batch, filter.dim(0)}, positions));
  return bias ? y + bias.Along(1, y.rank()) : y;
}

// The points on one side of a box, as [bins, samples].
Taps RoiTaps(Array start, Array end, Expr bins, Expr size) {
  Expansion& op = start.op();
  const bool half_pixel = Choice(op, "coordinate_transformation_mode",
                                 {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Array bin = (half_pixel ? end - start : Maximum(end - start, 1)) / bins;
  const Expr asked =
      Int(op, "sampling_ratio") > 0 ? Int(op, "sampling_ratio") : Ceil(bin).ReadInt();
  const Expr samples = Max(asked, 1);
  const Array point = (half_pixel ? start - 0.5 : start) +
                      Iota(op, bins, bin.dtype()).Unsqueeze(1) * bin +
                      (Iota(op, samples, bin.dtype()) + 0.5) * bin / samples;
  const Array counts =
      (point >= -1) & (point <= size) & Scalar(op, DataType::kBool, Less(0, asked));
  Taps taps = Bounded(TapsAround(point, {}), size, "edge");
  // At the border ONNX puts all the weight on one tap, which the maximum can tell.
  const Array fraction = Clamp(point, 0, size - 1) - Floor(Clamp(point, 0, size - 1));
  taps[0].weight = Where(counts, 1 - fraction, 0);
  taps[1].weight = Where(counts, fraction, 0);
  return taps;
}

// One box at a time keeps the samples in the cache. The images have their channels last.
Array RoiAlignStep(Expansion& op, Array trip, Array images, Array rois, Array batch_indices) {
  const Array box = rois.Gather(0, trip) * Float(op, "spatial_scale");
  const Expr height = images.dim(1);
  const Expr width = images.dim(2);
  Taps rows = RoiTaps(box.At(0, 1), box.At(0, 3), PositiveInt(op, "output_height"), height);
  for (Tap& tap : rows)
    tap = {(batch_indices.Gather(0, trip) * height + tap.index).Along(0, 4),
           tap.weight.Along(0, 4)};
  const bool average = Choice(op, "mode", {"avg", "max"}) == "avg";
  Array y;
  for (const Tap& tap :
       Combined(rows, RoiTaps(box.At(0, 0), box.At(0, 2), PositiveInt(op, "output_width"), width),
                width)) {
    const Array term = images.MergeAxes(0, 3).Gather(0, tap.index) * tap.weight.Unsqueeze(-1);
    y = !y ? term : average ? y + term : Maximum(y, term);
  }
  return (average ? y.Mean({1, 3}) : y.Amax({1, 3})).Without({1, 3});
}

Array RoiAlign(Expansion& op, Array x, Array rois, Array batch_indices) {
  op.RequireRank(0, 4);
  // Flattening has the channels moved once, and not on every trip.
  const Array turned = x.MoveAxis(1, 3);
  const Array images = turned.Flatten().Reshape(turned.dims());
  return Repeat(op, rois.dim(0), "RoiAlignStep", {},
                {images, rois, batch_indices.As(DataType::kInt64)})[0]
      .MoveAxis(3, 1);
}

// The greatest element in each bin along the last axis, which comes to stand before the others.
Array PoolBins(Array x, Array first, Array last, Expr bins) {
  Expansion& op = x.op();
  const Array bin = Maximum(last - first + 1, 1) / bins;
  const Array index = Iota(op, bins, x.dtype()).Along(0, x.rank() + 1);
  const Array place = Iota(op, x.dim(-1), x.dtype()) - first;
  const Array inside = (place >= Floor(index * bin)) & (place < Ceil((index + 1) * bin));
  return Where(inside, x, -kInfinity).Amax({-1}).Without({-1});
}

Array MaxRoiPoolStep(Expansion& op, Array trip, Array x, Array rois) {
  const auto& bins = op.attr<Ints>("pooled_shape");
  if (bins.size() != 2)
    op.Fail(Code::kShapeMismatch, "its pooled_shape must be a height and a width");
  const Array roi = rois.Gather(0, trip);
  const Array scaled = roi * Float(op, "spatial_scale");
  const Array box = Apply("Sign", {scaled}) * Floor(Abs(scaled) + 0.5);
  const Array image = x.Gather(0, roi.At(0, 0).As(DataType::kInt64));
  const Array y = PoolBins(PoolBins(image, box.At(0, 1), box.At(0, 3), bins[1]), box.At(0, 2),
                           box.At(0, 4), bins[0]);
  return Where(Equals(y, -kInfinity), 0, y).MoveAxis(2, 0);
}

Array MaxRoiPool(Expansion& op, Array x, Array rois) {
  op.RequireRank(0, 4);
  return Repeat(op, rois.dim(0), "MaxRoiPoolStep", {}, {x, rois})[0];
}

std::vector<OpDef> SamplingOps() {
  const std::vector<AttrDef> align = {{"coordinate_transformation_mode", "half_pixel"},
                                      {"mode", "avg"},
                                      {"output_height", 1},
                                      {"output_width", 1},
                                      {"sampling_ratio", 0},
                                      {"spatial_scale", 1.0}};
  const std::vector<AttrDef> pool = {{"pooled_shape", AttrType::kInts}, {"spatial_scale", 1.0}};
  return {
      {.name = "GridSample",
       .doc = "Reads x at the grid's points, whose coordinates run from -1 to 1.",
       .inputs = {"x", "grid"},
       .attrs = {{"align_corners", 0}, {"mode", "linear"}, {"padding_mode", "zeros"}},
       .expand = Formula(GridSample)},
      {.name = "AffineGrid",
       .doc = "The grid for GridSample that applies an affine map.",
       .inputs = {"theta", "size"},
       .attrs = {{"align_corners", 0}},
       .expand = Wide(AffineGrid)},
      {.name = "DeformConv",
       .doc = "Conv whose taps are moved by the offsets.",
       .inputs = {"x", "filter", "offset", "bias?", "mask?"},
       .attrs = WindowAttrs({{"group", 1}, {"offset_group", 1}}),
       .expand = Wide(DeformConv)},
      {.name = "RoiAlign",
       .doc = "Resamples each box to a fixed size.",
       .inputs = {"x", "rois", "batch_indices"},
       .attrs = align,
       .expand = Wide(RoiAlign)},
      {.name = "RoiAlignStep",
       .doc = "One box of RoiAlign.",
       .inputs = {"trip", "images", "rois", "batch_indices"},
       .attrs = align,
       .internal = true,
       .expand = Formula(RoiAlignStep)},
      {.name = "MaxRoiPool",
       .doc = "The greatest element in each bin of each box.",
       .inputs = {"x", "rois"},
       .attrs = pool,
       .expand = Wide(MaxRoiPool)},
      {.name = "MaxRoiPoolStep",
       .doc = "One box of MaxRoiPool.",
       .inputs = {"trip", "x", "rois"},
       .attrs = pool,
       .internal = true,
       .expand = Formula(MaxRoiPoolStep)},
  };
}

const BuiltinOps kOps(SamplingOps);

}  // namespace
}  // namespace ge::composite
